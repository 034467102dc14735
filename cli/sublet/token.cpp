// `sublet token`: the caller's tokens for the web page and the REST API.
#include "cli/explanation/text.hpp"
#include "cli/sublet/commands.hpp"
#include "cli/sublet/json.hpp"
#include "common/model/duration.hpp"
#include "common/model/text.hpp"
#include "common/wire/client.hpp"

namespace sublet::cli {
namespace {

using Token = pb::TokenList::Token;

struct Options {
  const Command::Text& lifetime;
  const Command::Text& label;
  const bool& read_only;
  const bool& link;
  const bool& list;
  const Command::Text& revoke;
  const bool& json;
};

pb::TokenList send(const os::ClusterDir& dir, pb::TokenCommand command) {
  pb::Request request;
  *request.mutable_token_command() = std::move(command);
  return wire::Client(dir).call(request).tokens();
}

Json as_json(const Token& token) {
  return {{"id", token.id()},           {"user", token.user()},
          {"label", token.label()},     {"created", token.created()},
          {"expires", token.expires()}, {"read_only", token.read_only()}};
}

// A browser does not send what follows the '#'.
std::string link_of(const pb::TokenList& made) {
  return fmt::format("{}#token={}", made.address(), made.secret());
}

pb::TokenList create(const os::ClusterDir& dir, Seconds lifetime, const std::string& label,
                     bool read_only) {
  pb::TokenCommand command;
  command.set_verb(pb::TokenCommand::CREATE);
  command.set_lifetime_s(lifetime.count());
  command.set_label(label);
  command.set_read_only(read_only);
  return send(dir, std::move(command));
}

void create(const os::ClusterDir& dir, const Options& options) {
  constexpr std::string_view is_off = "the web page is off; a manager can run `sublet up --web`";
  if (options.link && send(dir, {}).address().empty()) fail("{}", is_off);
  const pb::TokenList made = create(dir, parse_duration(options.lifetime.value_or("30d")),
                                    options.label.value_or(""), options.read_only);
  if (made.address().empty()) warn(is_off);
  if (!options.json) return print((options.link ? link_of(made) : made.secret()) + "\n");
  Json token = as_json(made.tokens(0));
  token["token"] = made.secret();
  token["link"] = made.address().empty() ? Json() : Json(link_of(made));
  print_json(token);
}

void show(const pb::TokenList& list, bool json) {
  Json tokens = Json::array();
  std::vector<std::vector<std::string>> rows{{"ID", "USER", "RIGHTS", "EXPIRES", "LABEL"}};
  for (const Token& token : list.tokens()) {
    tokens.push_back(as_json(token));
    rows.push_back({token.id(), printable(token.user()), token.read_only() ? "read" : "all",
                    format_moment(token.expires()), printable(token.label())});
  }
  if (json) return print_json(tokens);
  print(list.tokens().empty() ? "There are no tokens; `sublet token` makes one.\n" : table(rows));
}

void run(const os::ClusterDir& dir, const Options& options) {
  if (!options.list && !options.revoke) return create(dir, options);
  if (options.lifetime || options.label || options.read_only || options.link ||
      (options.list && options.revoke))
    fail(Fault::usage, "--list and --revoke go with no other option but --json");
  if (options.list) return show(send(dir, {}), options.json);
  pb::TokenCommand command;
  command.set_verb(pb::TokenCommand::REVOKE);
  command.set_id(printable(trim(*options.revoke)));
  const Token token = send(dir, std::move(command)).tokens(0);
  options.json ? print_json(as_json(token)) : print(fmt::format("Revoked {}.\n", token.id()));
}

}  // namespace

std::string make_link_for_a_day(const os::ClusterDir& dir) {
  return link_of(create(dir, std::chrono::days(1), "sublet up", false));
}

void add_token_command(Command sublet) {
  const Command command = sublet.add("token", "Make a token for the web page and the REST API");
  const Options options{
      command.option("--for", "TIME", "How long it lasts, up to 366d (default: 30d)"),
      command.option("--label", "TEXT", "To tell it from your others"),
      command.flag("--read-only", "It can look, and change nothing"),
      command.flag("--link", "Print an address that signs you in to the page"),
      command.flag("--list", "List your tokens instead; a manager sees everybody's"),
      command.option("--revoke", "ID", "End that token instead"),
      command.json_flag()};
  command.footer("Whoever has a token has your rights in the cluster. It is shown only once.");
  command.action([options, &dir = command.dir_option()] { run(found_dir(dir), options); });
}

}  // namespace sublet::cli
