# Each of these boots a guest of its own. in-guest says what that is like.
function(guest_test name)
  add_test(NAME ModernHost.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in-guest ${ARGN})
  set_tests_properties(ModernHost.${name} PROPERTIES LABELS slow TIMEOUT 3600 SKIP_RETURN_CODE 77)
endfunction()

set(run_suite ${CMAKE_CURRENT_SOURCE_DIR}/run-suite)
set(end_to_end ${run_suite} $<TARGET_FILE:end_to_end_tests>)
set(newcomer ${CMAKE_CURRENT_SOURCE_DIR}/newcomer)

guest_test(Drivers ${run_suite} $<TARGET_FILE:driver_tests> 200 */native:*/lxc)
guest_test(Clusters ${end_to_end} 200 Cluster.*:Courtesy.*:Crashes.*:Slots.*:Users.*)
guest_test(Jobs ${end_to_end} 200 Jobs.*:Preemption.*:With/*/Containers:With/Reclaim.*/BareHost)
guest_test(Gpus ${run_suite} $<TARGET_FILE:gpu_tests>
  0 With/Dedication.*/Containers:With/Dedication.Lets*/BareHost:CardReclaim.Parks*:CardReclaim.Keeps*)
guest_test(Vlans ${run_suite} $<TARGET_FILE:virtual_cluster_tests> 200 *Vlan*)
guest_test(VirtualClusters ${run_suite} $<TARGET_FILE:virtual_cluster_tests>
  200 Vpns.*WireGuard*:MembersJobs.Survive*:MembersJobs.Queue*:Course.MakesItsOwnerRoot*)
guest_test(AmpleSwap --one-cpu ${end_to_end}
  200 Memory.*:Memory/AmpleSwap.*/WithMem:Memory/AmpleSwap.TakesTheGuests*)
guest_test(ScantSwapOrNone --one-cpu ${end_to_end}
  40 Memory/ScantSwap.* 0 Memory/NoSwap.CostsTheGuest*)
guest_test(SwapOnCgroupV1 --cgroup-v1 --one-cpu ${end_to_end}
  200 Memory/AmpleSwap.TakesTheGuests*/WithMem:Memory/AmpleSwap.*InTheMiddle*/WithMem)
guest_test(NewcomerAsRoot ${newcomer} root ${PROJECT_BINARY_DIR})
guest_test(NewcomerWithoutRoot ${newcomer} user ${PROJECT_BINARY_DIR})
guest_test(RealSite ${CMAKE_CURRENT_SOURCE_DIR}/real-site ${PROJECT_BINARY_DIR})
