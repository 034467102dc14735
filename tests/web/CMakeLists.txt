sublet_test(web_tests LABEL machine
  SOURCES access_test.cpp api_test.cpp browser.cpp cim_test.cpp page_test.cpp serving_test.cpp
          web_site.cpp
  USES sublet_test_kdc nlohmann_json::nlohmann_json)
