# assay_layer(<name> USES <target>... PRIVATE <target>...) makes src/<name> the library
# assay_<name>. A layer's include path holds a link to its own folder and nothing else, so including
# a header of a layer that it does not use fails to compile.
function(assay_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;PRIVATE")
  set(folder ${PROJECT_SOURCE_DIR}/src/${name})
  set(include_root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${folder} ${include_root}/${name} SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(assay_${name} STATIC ${sources})
  target_include_directories(assay_${name} PUBLIC ${include_root})
  target_link_libraries(assay_${name} PUBLIC ${layer_USES} PRIVATE ${layer_PRIVATE})
  assay_unity(assay_${name})
endfunction()

# assay_unity(<target>) compiles its files in batches, since each spends most of its time on the
# same headers. Names in their anonymous namespaces must differ from file to file.
function(assay_unity target)
  if(NOT ASSAY_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 13)
  # GCC takes the files of a batch for headers.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    file(STRINGS ${source} includes_itself REGEX "hwy/foreach_target.h")
    if(includes_itself)
      set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()
endfunction()

# assay_embed(<layer> <file>...) lets the layer's sources include "<file name>.inc", which holds the
# file's text as a string literal.
function(assay_embed name)
  set(folder ${PROJECT_BINARY_DIR}/embedded/${name})
  foreach(path IN LISTS ARGN)
    file(READ ${path} text)
    cmake_path(GET path FILENAME file_name)
    file(CONFIGURE OUTPUT ${folder}/${file_name}.inc CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  endforeach()
  target_include_directories(assay_${name} PRIVATE ${folder})
endfunction()
