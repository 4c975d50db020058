add_library(boxcar_cases STATIC
  array_cases.cpp box_cases.cpp cases.cpp layer_cases.cpp region_detail_cases.cpp
  variation.cpp whole_graphs.cpp)
target_link_libraries(boxcar_cases PUBLIC boxcar_reference boxcar_runtime)
