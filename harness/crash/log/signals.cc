#include "crash/log/signals.h"

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <utility>
#include <vector>

#include "base/process.h"
#include "base/text.h"
#include "crash/pattern.h"

namespace crashbisect::crash {
namespace {

struct SignalWords {
  std::string_view signal;
  std::string_view beginnings;  // of the English names, in lower case and without spaces
  std::string_view translations;
};

// The translations are those of glibc's strsignal, which bash prints.
// clang-format off
constexpr SignalWords signal_words[] = {
    {"SIGSEGV", "segmentation|segfault|accessviolation|stackoverflow|exc_bad_access|exception_access_v|exception_stack_o",
     "Speicherzugriffsfehler|Erreur de segmentation|Violación de segmento|Errore di segmentazione|Falha de segmentação|"
     "Falta de segmentação|Segmentatiefout|Naruszenie ochrony pamięci|Ошибка сегментирования|Помилка адресування|"
     "Parçalama arızası|Neoprávněný přístup do paměti (SIGSEGV)|Segmenteringsfel|段错误|程式記憶體區段錯誤|세그멘테이션 오류"},
    {"SIGABRT", "abort|processabort|subprocessabort|childabort",
     "Abgebrochen|Abandon|Abortado|Annullato|Afgebroken|Przerwane|Аварийный останов|Перервано|İptal edildi|"
     "Neúspěšně ukončen (SIGABRT)|Avbruten (SIGABRT)|已放弃|中止|중지됨"},
    {"SIGBUS", "buserror|pageerror|exception_in_page|accesstoanundefined",
     "Bus-Zugriffsfehler|Erreur du bus|Error del bus|Errore di bus|Erro no barramento|Erro de bus|Busfout|Błąd szyny|"
     "Ошибка шины|Veri yolu hatası|Bussfel|总线错误|匯流排錯誤|バスエラー|버스 오류"},
    {"SIGILL", "illegal|exc_bad_instruction|exception_illegal",
     "Ungültiger Maschinenbefehl|Instruction non permise|Instrucción ilegal|Istruzione non consentita|Instrução ilegal|"
     "Ongeldige instructie|Błędna instrukcja|Недопустимая инструкция|Помилкова інструкція|Yönerge kuraldışı|"
     "Nedovolená instrukce (SIGILL)|Otillåten instruktion|非法指令|無效指令|명령어가 잘못됨"},
    {"SIGFPE", "floating|intdivide|exc_arithmetic|exception_int_divide|erroneousarithmetic",
     "Gleitkomma-Ausnahme|Exception en point flottant|Excepción de coma flotante|Eccezione in virgola mobile|"
     "Exceção de ponto flutuante|Drijvendekomma-berekeningsfout|Błąd w obliczeniach zmiennoprzecinkowych|"
     "Исключение в операции с плавающей точкой|Flyttalsfel|浮点数例外|浮點數例外|浮動小数点例外|부동 소수점 예외"},
    {"SIGKILL", "killed",
     "Getötet|Processus arrêté|Terminado (killed)|Ucciso|Morto|Geëlimineerd|Unicestwiony|Убито|Вбито|Süreç durduruldu|"
     "Zabit (SIGKILL)|Dödad|已杀死|強制結束|強制終了|죽었음"},
    {"SIGTERM", "terminat", ""},
    {"SIGTRAP", "trace/|tracetrap|exc_breakpoint", ""},
    {"SIGSYS", "badsystem", ""},
};
// clang-format on

// Windows has no signals. Each status gets the signal that the same failure raises on Linux.
constexpr std::pair<std::uint32_t, std::string_view> windows_statuses[] = {
    {0xC0000005, "SIGSEGV"},                          // access violation
    {0xC00000FD, "SIGSEGV"},                          // stack overflow
    {0xC0000006, "SIGBUS"},                           // a mapped page couldn't be read
    {0xC000001D, "SIGILL"},  {0xC0000094, "SIGFPE"},  // integer division by zero
    {0xC0000374, "SIGABRT"},                          // heap corruption
    {0xC0000409, "SIGABRT"},  // a failed security check, and how abort() ends a process
};

}  // namespace

std::string signal_of_word(std::string_view word) {
  const std::string plain = lower(squeezed(word));
  if (plain.empty()) return {};
  for (const SignalWords& row : signal_words) {
    for (const std::string& beginning : split(row.beginnings, '|')) {
      if (plain.starts_with(beginning)) return std::string(row.signal);
    }
  }
  if (const auto number = signal_number(plain)) return signal_name(*number);
  for (const SignalWords& row : signal_words) {
    if (contains("|" + lower(squeezed(row.translations)) + "|", "|" + plain + "|"))
      return std::string(row.signal);
  }
  return {};
}

std::string signal_of_status(std::string_view status) {
  constexpr long long shell_signal_base = 128, last_signal = 31;
  const bool hexadecimal = status.find_first_of("cC") != std::string_view::npos;
  const long long code = std::strtoll(std::string(status).c_str(), nullptr, hexadecimal ? 16 : 10);
  for (const auto& [windows_code, signal] : windows_statuses) {
    if (static_cast<std::uint32_t>(code) == windows_code) return std::string(signal);
  }
  if (code < 0 && code >= -last_signal) return signal_name(static_cast<int>(-code));
  if (code <= shell_signal_base || code > shell_signal_base + last_signal) return {};
  return signal_name(static_cast<int>(code - shell_signal_base));
}

std::string translated_signals_pattern() {
  std::vector<std::string> rows;
  for (const SignalWords& row : signal_words) {
    if (!row.translations.empty())
      rows.push_back(replace_all(replace_all(row.translations, "(", R"(\()"), ")", R"(\))"));
  }
  return "(?:" + join(rows, "|") + ")";
}

}  // namespace crashbisect::crash
