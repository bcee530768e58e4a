// Turns the engine's notes into sentences, with the table in embedded/notes.txt.
#pragma once

#include <string>
#include <vector>

#include "model/note.h"

namespace crashbisect::report {

std::string sentence_of(const Note& note);
std::vector<std::string> sentences_of(const std::vector<Note>& notes);

}  // namespace crashbisect::report
