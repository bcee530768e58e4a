# Run as a script: writes OUTPUT, a source file that holds each file listed in LIST (one path a line,
# relative to ROOT).
file(STRINGS ${LIST} paths)
set(entries "")
foreach(path IN LISTS paths)
  file(READ ${ROOT}/${path} hex HEX)
  string(LENGTH "${hex}" digits)
  math(EXPR size "${digits} / 2")
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  string(REGEX REPLACE "^harness/" "" name ${path})
  list(APPEND entries "    EmbeddedFile{\"${name}\", {\"${escaped}\", ${size}}},\n")
endforeach()
list(SORT entries)
list(LENGTH entries count)
list(JOIN entries "" entries)
file(WRITE ${OUTPUT} "#include <array>
#include \"base/files.h\"
namespace crashbisect::inline base {
std::span<const EmbeddedFile> embedded_files() {
  static constexpr std::array<EmbeddedFile, ${count}> files{{
${entries}  }};
  return files;
}
}
")
