cmake_minimum_required(VERSION 3.25)
project(Sublet VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers -ffunction-sections -fdata-sections)
# g++ 12 sees overlapping copies inside std::string where there are none (its bug 105329).
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
add_link_options(-Wl,--gc-sections)

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(common)
add_subdirectory(agent)
add_subdirectory(tasks)
add_subdirectory(gpu)
add_subdirectory(images)
add_subdirectory(lxc)
add_subdirectory(vm-slots)
add_subdirectory(hostd)
add_subdirectory(scheduler-hooks)
add_subdirectory(server-integration)
add_subdirectory(cli)
add_subdirectory(libtorque)
add_subdirectory(pam)
add_subdirectory(web)
add_subdirectory(packaging)

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
elseif(SUBLET_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
