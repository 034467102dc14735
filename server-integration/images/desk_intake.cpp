// Registering an image: the offer, the pieces of its file, and the record.
#include "server-integration/images/desk_state.hpp"
#include "server-integration/images/listing.hpp"

namespace sublet::server {
namespace {

constexpr std::size_t longest_system = 200;

pb::Reply progress(Bytes received, const std::string& error) {
  if (!error.empty()) return refusal(Fault::other, error);
  pb::Reply reply;
  reply.mutable_images()->set_received(received);
  return reply;
}

std::string receipt(const pb::ImageRecord& record, const Settings& settings) {
  const pb::Image& image = record.has_proposed() ? record.proposed() : record.image();
  const pb::ImageVersion& version = image.version();
  const std::string registered =
      fmt::format("Registered {}, version {} ({}).", version.name(), short_digest(version.digest()),
                  approximate_size(version.size()));
  if (record.has_proposed()) {
    return fmt::format("{} Version {} stays in use until a manager runs: sublet image approve {}",
                       registered, short_digest(record.image().version().digest()), version.name());
  }
  if (const std::string trouble = trouble_with(record, settings); !trouble.empty())
    return fmt::format("{} It {}", registered, trouble);
  if (!version.machine().empty())
    return fmt::format("{} Use it with: sublet cluster create NAME --image {}", registered,
                       version.name());
  return fmt::format("{} Use it with: qsub -l {}{}", registered,
                     version.untrusted() ? "image=" : "nodes=1:", version.name());
}

}  // namespace

pb::Image ImageDesk::State::admit(const Caller& caller, const pb::ImageCommand& command,
                                  const pb::ImageVersion& file) const {
  const Settings& settings = batch_.settings();
  const ImageName name = name_to_register(batch_.images(), settings, command, caller);
  pb::Image wish = command.image();
  wish.mutable_version()->set_name(name.text());
  pb::Image image = batch_.images().amended(wish, fields_given(command), batch_.bootable_hosts());
  check_room(settings, name, file, charged_to(name.owner, name.text()));
  image.mutable_version()->set_digest(file.digest());
  image.mutable_version()->set_size(file.size());
  image.mutable_version()->set_unpacked_size(file.unpacked_size());
  *image.mutable_version()->mutable_machine() = file.machine();
  if (!file.machine().empty() && ratio_of(image) != Ratio{})
    fail(Fault::bad_value, "a whole disk runs only in clusters, and {} has a share of the hosts",
         name.text());
  return image;
}

void ImageDesk::State::offer(const Caller& caller, const pb::ImageCommand& command,
                             const Respond& respond) {
  const pb::ImageVersion& declared = command.image().version();
  const pb::Image image = admit(caller, command, declared);
  const auto answer = [this, image, user = caller.name, respond](Bytes received,
                                                                 const std::string& error) {
    pb::Reply reply = progress(received, error);
    if (reply.has_images()) {
      *reply.mutable_images()->add_entries()->mutable_image() = image;
      reply.mutable_images()->set_quota(image_quota(batch_.settings()));
      reply.mutable_images()->set_quota_used(total_of(charged_to(user)));
    }
    respond(reply);
  };
  if (declared.digest().empty()) return answer(0, "");
  if (const pb::Image* copy = own_copy(caller, declared.digest()))
    return answer(copy->version().size(), "");
  uploads_.offer(sender_of(caller), image.version(), batch_.now(), answer);
}

void ImageDesk::State::upload(const Caller& caller, const pb::ImagePiece& piece,
                              const Respond& respond) {
  // Another command of the caller's may have finished sending the same file.
  if (const pb::Image* copy = own_copy(caller, piece.digest()))
    return respond(progress(copy->version().size(), ""));
  uploads_.write(
      sender_of(caller), piece, batch_.now(),
      [respond](Bytes received, const std::string& error) { respond(progress(received, error)); });
}

void ImageDesk::State::finish(const Caller& caller, const pb::ImageCommand& command,
                              const Respond& respond) {
  const std::string& digest = command.image().version().digest();
  if (const pb::Image* copy = own_copy(caller, digest))
    return respond(enter(caller, command, pb::Image(*copy)));
  pb::Image file;
  if (const pb::ImageVersion* declared = uploads_.find(sender_of(caller), digest))
    *file.mutable_version() = *declared;
  admit(caller, command, file.version());

  const auto on_shelf = [this, caller, command, file, respond](const images::Contents& contents,
                                                               const std::string& error) mutable {
    if (!error.empty()) return respond(refusal(Fault::bad_value, error));
    file.mutable_version()->set_unpacked_size(contents.unpacked_size);
    file.set_system(contents.system.substr(0, longest_system));
    file.mutable_version()->mutable_machine()->Assign(contents.machine.begin(),
                                                      contents.machine.end());
    files_.insert(file.version().digest());
    handouts_.forget_check(file.version().digest());
    pb::Reply reply;
    on_event_(
        [&] {
          batch_.images().set_damage(file.version().digest(), "");
          try {
            reply = enter(caller, command, file);
          } catch (const Error& refused) {
            reply = refusal(refused.fault(), refused.what());
            review_files();
          }
        },
        {});
    respond(reply);
  };
  uploads_.finish(sender_of(caller), digest, largest_image(batch_.settings()), batch_.now(),
                  on_shelf);
}

pb::Reply ImageDesk::State::enter(const Caller& caller, const pb::ImageCommand& command,
                                  const pb::Image& file) {
  const Settings& settings = batch_.settings();
  pb::Image image = admit(caller, command, file.version());
  image.set_system(file.system());
  image.set_registered_at(whole_seconds(batch_.now()).count());
  image.set_registered_by(sender_of(caller));
  image.set_approved(is_manager(settings, caller));
  batch_.images().put(image, settings.server.text("user_images") == "all", caller.describe());
  review_files();
  pb::Reply reply;
  reply.set_text(receipt(batch_.images().records().at(image.version().name()), settings));
  return reply;
}

const pb::Image* ImageDesk::State::own_copy(const Caller& caller, const std::string& digest) const {
  if (!files_.contains(digest)) return nullptr;
  const pb::Image* copy = nullptr;
  for (const auto& [name, record] : batch_.images().records()) {
    const bool is_current = record.image().version().digest() == digest;
    if (is_current && !record.damage().empty()) return nullptr;
    if (!may_change(batch_.settings(), record.image(), caller)) continue;
    if (is_current) copy = &record.image();
    if (record.proposed().version().digest() == digest) copy = &record.proposed();
  }
  return copy;
}

FileSizes ImageDesk::State::charged_to(const std::string& user,
                                       const std::string& except_upload) const {
  if (user.empty()) return {};
  FileSizes files = uploads_.charged_to(user, except_upload);
  const auto charge = [&files, prefix = user + "/"](const pb::ImageVersion& version) {
    if (version.name().starts_with(prefix)) files[version.digest()] = version.size();
  };
  for (const auto& [name, record] : batch_.images().records()) {
    charge(record.image().version());
    charge(record.proposed().version());
  }
  for (const auto& [name, host] : batch_.hosts()) {
    for (const pb::ImageVersion* version : versions_on(batch_, host)) charge(*version);
  }
  return files;
}

}  // namespace sublet::server
