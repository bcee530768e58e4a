// The ways in which logs name a signal: words in many languages, exit statuses, and Windows's exceptions.
#pragma once

#include <string>
#include <string_view>

namespace crashbisect::crash {

// "SIGSEGV" for "SEGV", "11", "Segmentation fault" or "Speicherzugriffsfehler". Empty if it names none.
std::string signal_of_word(std::string_view word);
// "SIGSEGV" for "-11", "139", "0xC0000005" or that number in decimal. Empty if it stands for none.
std::string signal_of_status(std::string_view status);

// A pattern for every translated name of a signal that ends a process.
std::string translated_signals_pattern();

}  // namespace crashbisect::crash
