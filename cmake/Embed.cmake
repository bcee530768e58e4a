# Run as a script: writes OUTPUT, a source file that holds each file listed in LIST (one path a line).
# A file is named by its path below BUILD or else ROOT, without a leading harness/.
file(STRINGS ${LIST} paths ENCODING UTF-8)
set(entries "")
foreach(path IN LISTS paths)
  file(READ ${path} hex HEX)
  string(LENGTH "${hex}" digits)
  math(EXPR size "${digits} / 2")
  string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
  file(RELATIVE_PATH name ${BUILD} ${path})
  if(name MATCHES "^\\.\\./")
    file(RELATIVE_PATH name ${ROOT} ${path})
  endif()
  string(REGEX REPLACE "^harness/" "" name ${name})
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
