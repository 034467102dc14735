# `cmake --install`. The programs find one another as siblings, and containers get their whole
# folder, so they have a prefix of their own. Links to them go on the PATH. Each component is one
# Debian package.
set(private lib/sublet)
set(share ${PROJECT_BINARY_DIR}/share)

function(install_programs component)
  install(TARGETS ${ARGN} DESTINATION ${private}/bin COMPONENT ${component})
endfunction()

function(install_link component target link)
  string(MAKE_C_IDENTIFIER ${link} folder)
  get_filename_component(name ${link} NAME)
  get_filename_component(destination ${link} DIRECTORY)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  file(CREATE_LINK ${target} ${CMAKE_CURRENT_BINARY_DIR}/${folder}/${name} SYMBOLIC)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${folder}/${name} DESTINATION ${destination}
    COMPONENT ${component})
endfunction()

function(install_commands component)
  foreach(name ${ARGN})
    install_link(${component} ../${private}/bin/${name} bin/${name})
    install(FILES ${share}/man/man1/${name}.1 DESTINATION share/man/man1 COMPONENT ${component})
  endforeach()
endfunction()

# The prefix may be chosen as late as `cmake --install --prefix`.
function(install_units component)
  foreach(unit ${ARGN})
    install(CODE "
      set(programs \"\${CMAKE_INSTALL_PREFIX}/${private}/bin\")
      set(made \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/lib/systemd/system/${unit}.service\")
      configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/systemd/${unit}.service\" \"\${made}\" @ONLY)
      list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${made}\")" COMPONENT ${component})
  endforeach()
endfunction()

set(small_commands pbsnodes qalter qdel qdisable qenable qhold qmove qorder qrerun qrls qrun qselect
  qsig qstart qstop qterm tracejob)

# Jobs get TORQUE's commands on their PATH in any case, so the programs themselves are here.
install_programs(cli qmgr qstat qsub sublet sublet-deliver sublet-doctor sublet-image sublet-join
  sublet-remote sublet-simulate sublet-tasks sublet-torque sublet-unpack)
foreach(name ${small_commands} pbsdsh sublet-rsh)
  install(FILES ${PROJECT_BINARY_DIR}/bin/${name} DESTINATION ${private}/bin COMPONENT cli)
endforeach()
install_commands(cli sublet sublet-rsh)
install(DIRECTORY ${share}/bash-completion DESTINATION share COMPONENT cli)
install(FILES ${share}/zsh/site-functions/_sublet DESTINATION share/zsh/vendor-completions
  COMPONENT cli)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples
  DESTINATION share/doc/sublet USE_SOURCE_PERMISSIONS COMPONENT cli)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CONTRIBUTING.md
  DESTINATION share/doc/sublet COMPONENT cli)

install_programs(server sublet-hook sublet-openstack sublet-power sublet-server sublet-store sublet-web)
install_units(server sublet-server)
install(FILES ${share}/man/man8/sublet-server.8 DESTINATION share/man/man8 COMPONENT server)

install_programs(host sublet-agent sublet-diskless sublet-files sublet-forward sublet-gpu
  sublet-guest-init sublet-hostd sublet-libvirtd sublet-loader sublet-lxc sublet-netboot)
install(PROGRAMS systemd/sublet-slots DESTINATION ${private}/bin COMPONENT host)
install_units(host sublet-hostd sublet-slots)
install(FILES ${share}/man/man8/sublet-hostd.8 DESTINATION share/man/man8 COMPONENT host)
install(TARGETS pam_sublet DESTINATION lib/${CMAKE_LIBRARY_ARCHITECTURE}/security COMPONENT host)

install_commands(torque qmgr qstat qsub pbsdsh ${small_commands})
install(PROGRAMS ${PROJECT_BINARY_DIR}/bin/pbs-config DESTINATION ${private}/bin COMPONENT torque)
install_link(torque ../${private}/bin/pbs-config bin/pbs-config)
install(FILES ${share}/man/man1/pbs-config.1 DESTINATION share/man/man1 COMPONENT torque)
install(TARGETS torque DESTINATION ${private}/lib COMPONENT torque)
install(DIRECTORY ${PROJECT_BINARY_DIR}/include DESTINATION ${private} COMPONENT torque)
