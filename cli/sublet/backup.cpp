#include "cli/sublet/commands.hpp"
#include "cli/sublet/delegated.hpp"

namespace sublet::cli {

void add_backup_commands(Command sublet) {
  const Command backup =
      sublet.add("backup", "Copy the server's settings, jobs, keys and images, while it runs");
  const auto& destination = backup.operand("BACKUP", "The directory to make");
  Delegated backing_up(backup);
  backing_up.flag("without-images", "Leave out the images' files");
  backup.action([backing_up, &destination] {
    backing_up.run("sublet-store", {"backup", found_dir(backing_up.dir()).path(), destination});
  });

  const Command restore = sublet.add("restore", "Set a server up from a backup");
  const auto& source = restore.operand("BACKUP", "A directory that `sublet backup` has made");
  Delegated restoring(restore);
  restoring.flag("force", "Put aside the site that the directory holds");
  restore.footer("Hosts then end the jobs that the backup does not know to be running there.");
  restore.action([restoring, &source] {
    restoring.run("sublet-store", {"restore", own_dir(restoring.dir()).path(), source});
  });
}

}  // namespace sublet::cli
