# Two Debian packages: rowfleet has the program, and rowfleet-dev what a program links.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Rowfleet project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "A distributed parameter server")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)

set(CPACK_DEBIAN_PROGRAM_PACKAGE_NAME rowfleet)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PROGRAM_DESCRIPTION "The servers, and the commands that run and watch them.")
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PROGRAM_PACKAGE_SUGGESTS openssh-client)

set(CPACK_DEBIAN_DEV_PACKAGE_NAME rowfleet-dev)
set(CPACK_DEBIAN_DEV_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEV_DESCRIPTION "The C++ libraries, their headers, and the protos.")
# The libraries are static, so a program links what they use.
string(JOIN ", " CPACK_DEBIAN_DEV_PACKAGE_DEPENDS
  "rowfleet (= ${PROJECT_VERSION})" libgrpc++-dev protobuf-compiler-grpc libprotobuf-dev libabsl-dev
  libhwy-dev libspdlog-dev libyaml-cpp-dev libmetis-dev libssl-dev prometheus-cpp-dev libevent-dev
  libarchive-dev pkg-config)
include(CPack)
