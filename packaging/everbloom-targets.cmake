# Defines everbloom::static, everbloom::shared, and everbloom::everbloom as the `default` of the two.
# Further arguments, such as GLOBAL, go to add_library().
function(_everbloom_add_targets include_dir library_dir soname default)
  add_library(everbloom::static STATIC IMPORTED ${ARGN})
  set_target_properties(everbloom::static PROPERTIES
    IMPORTED_LOCATION "${library_dir}/libeverbloom.a"
    INTERFACE_INCLUDE_DIRECTORIES "${include_dir}"
    INTERFACE_LINK_LIBRARIES "-lpthread;-ldl;-lm")

  add_library(everbloom::shared SHARED IMPORTED ${ARGN})
  set_target_properties(everbloom::shared PROPERTIES
    IMPORTED_LOCATION "${library_dir}/${soname}"
    IMPORTED_SONAME "${soname}"
    INTERFACE_INCLUDE_DIRECTORIES "${include_dir}")
  if(APPLE)
    set_target_properties(everbloom::shared PROPERTIES IMPORTED_SONAME "@rpath/${soname}")
  endif()

  add_library(everbloom::everbloom INTERFACE IMPORTED ${ARGN})
  set_target_properties(everbloom::everbloom PROPERTIES
    INTERFACE_LINK_LIBRARIES everbloom::${default})
endfunction()
