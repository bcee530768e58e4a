# harness_folder(NAME [FOLDERS subfolder...] [USES library...] [LIBRARIES target...])
#
# Makes the current folder a library; or only those FOLDERS of it, which a later call then leaves out.
# A folder's headers are reachable only through an include directory that holds a link to that one folder,
# so including a folder that USES doesn't name fails to compile.
function(harness_folder name)
  cmake_parse_arguments(arg "" "" "FOLDERS;USES;LIBRARIES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  if(arg_FOLDERS)
    list(JOIN arg_FOLDERS "|" alternatives)
    list(FILTER sources INCLUDE REGEX "/${folder}/(${alternatives})/[^/]+$")
    set(sources_taken ${sources} PARENT_SCOPE)
  else()
    list(REMOVE_ITEM sources "" ${sources_taken})
  endif()
  add_library(${name} STATIC ${sources})

  set(include_dir ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${include_dir})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_dir}/${folder} SYMBOLIC)
  target_include_directories(${name} PUBLIC ${include_dir})
  target_link_libraries(${name} PUBLIC ${arg_USES} PRIVATE ${arg_LIBRARIES})
endfunction()
