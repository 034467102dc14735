#include <unistd.h>

#include "common/model/text.hpp"
#include "tests/support/cluster.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;

using Install = ClusterTest;

TEST_F(Install, GivesAWholeSubletUnderAnyPrefix) {
  REQUIRE_ROOT();
  shell("cmake --install " + shell_quote(SUBLET_BUILD) + " --prefix \"$PWD/opt\"");
  EXPECT_EQ(shell(fmt::format("ls {}/bin | grep -vxF -e bench-probe -e sublet-load "
                              "-e \"$(ls opt/lib/sublet/bin)\"; find opt -xtype l",
                              shell_quote(SUBLET_BUILD))),
            "");
  EXPECT_EQ(shell("for name in $(ls opt/bin); do ls opt/share/man/man1/$name.1 >/dev/null; done"),
            "");
  EXPECT_THAT(read("opt/lib/systemd/system/sublet-hostd.service"),
              HasSubstr(fmt::format("ExecStart={}/opt/lib/sublet/bin/sublet-hostd ",
                                    directory().string())));
  shell(
      "test -e $(opt/bin/pbs-config --libdir)/libtorque.so -a -e $(opt/bin/pbs-config "
      "--prefix)/include/tm.h");
  EXPECT_THAT(shell("PATH=$PWD/opt/bin:/usr/bin:/bin opt/share/doc/sublet/examples/reclaim-story"),
              HasSubstr("which is right"));
}

}  // namespace
}  // namespace sublet::test
