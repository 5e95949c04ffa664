#include "clickhouse/client.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "base/text.h"
#include "clickhouse/row_binary.h"

namespace locus::clickhouse {
namespace {

constexpr std::string_view kScheme = "clickhouse://";
constexpr std::string_view kEncryptedScheme = "clickhouses://";
constexpr size_t kLargestAnswer = size_t{2} << 30U;
constexpr size_t kLongestQuote = 300;

bool is_word_character(unsigned char each) { return std::isalnum(each) != 0 || each == '_'; }

// From "Code: 60. ..."; 0 if the text is no error of ClickHouse's.
int error_number(std::string_view body) {
  int number = 0;
  constexpr std::string_view kStart = "Code: ";
  if (body.starts_with(kStart))
    std::from_chars(body.data() + kStart.size(), body.data() + body.size(), number);
  return number;
}

bool is_one_of(int number, std::initializer_list<int> numbers) {
  return std::ranges::count(numbers, number) > 0;
}

std::string expression_of_glob(std::string_view glob) {
  std::string expression = "(?s)^";
  for (size_t at = 0; at < glob.size(); ++at) {
    const size_t close = glob[at] == '[' ? glob.find(']', at + 2) : std::string_view::npos;
    if (close != std::string_view::npos) {
      expression += glob[at + 1] == '!' ? "[^" + std::string(glob.substr(at + 2, close - at - 1))
                                        : glob.substr(at, close - at + 1);
      at = close;
    } else if (glob[at] == '*' || glob[at] == '?') {
      expression += glob[at] == '*' ? ".*" : ".";
    } else {
      if (glob[at] == '\\' && at + 1 < glob.size()) ++at;
      if (std::ispunct(static_cast<uint8_t>(glob[at])) != 0) expression += '\\';
      expression += glob[at];
    }
  }
  return expression + "$";
}

}  // namespace

bool is_server_url(std::string_view text) {
  return text.starts_with(kScheme) || text.starts_with(kEncryptedScheme);
}

bool is_plain_name(std::string_view name) { return !name.empty() && is_made_of(name, "_-"); }

Result<Server> parse_server(std::string_view url) {
  const bool is_encrypted = url.starts_with(kEncryptedScheme);
  const std::string_view scheme = is_encrypted ? kEncryptedScheme : kScheme;
  LOCUS_ASSIGN(http::Address address,
               http::parse_address(
                   fmt::format("{}://{}", is_encrypted ? "https" : "http", url.substr(scheme.size()))));
  const std::string database = address.path.substr(std::min<size_t>(1, address.path.size()));
  if (!is_plain_name(database))
    return fail(
        "the URL must end in a database's name, of letters, digits, '_' and '-', as in {}db:8123/profiles",
        scheme);
  if (!address.has_port) address.origin += is_encrypted ? ":8443" : ":8123";
  std::string name =
      fmt::format("{}{}/{}", scheme, address.origin.substr(address.origin.find("//") + 2), database);
  return Server{std::move(address), database, std::move(name)};
}

std::string literal(std::string_view text) { return fmt::format("unhex('{}')", to_hex(as_bytes(text))); }

std::string matches(std::string_view column, std::string_view pattern) {
  std::string equal = fmt::format("{} = {}", column, literal(pattern));
  if (pattern.find_first_of("*?[\\") == std::string_view::npos) return equal;
  return fmt::format("({} OR match({}, {}))", equal, column, literal(expression_of_glob(pattern)));
}

std::string Client::table(std::string_view name) const {
  return fmt::format("`{}`.`{}`", server_.database, name);
}

Result<http::Reply> Client::post(std::string_view parameters, std::string_view body) {
  // Otherwise an error could come after the status 200, in the middle of the rows.
  return connection_.post(
      {.url = fmt::format("{}/?wait_end_of_query=1{}", server_.address.origin, parameters),
       .headers = {"Content-Type: application/octet-stream"},
       .body = body,
       .largest_reply = kLargestAnswer},
      credentials_);
}

Result<std::string> Client::answer_to(std::string_view parameters, std::string_view body) {
  LOCUS_ASSIGN(http::Reply reply, post(parameters, body));
  if (reply.status != 200 || reply.is_cut || reply.content_type.starts_with("text/html"))
    return failure_of(reply);
  return std::move(reply.body);
}

Result<void> Client::run(const std::string& statement) {
  LOCUS_TRY(answer_to("", statement));
  return {};
}

Result<std::string> Client::select(const std::string& query, std::string_view more_settings) {
  return answer_to(
      "", fmt::format("{} SETTINGS skip_unavailable_shards = 0{} FORMAT RowBinary", query, more_settings));
}

Result<void> Client::insert(std::string_view table_name, std::string_view rows) {
  LOCUS_ASSIGN(
      const std::string answer,
      answer_to(fmt::format("&insert_distributed_sync=1&query=INSERT+INTO+%60{}%60.%60{}%60+FORMAT+RowBinary",
                            server_.database, table_name),
                rows));
  if (!answer.empty()) return failure_of({.status = 200});
  return {};
}

// The addresses come from the server's list of shards, so nothing else of the message is shown.
std::string Client::shards_named_in(const std::string& message) {
  const Result<http::Reply> reply =
      post("", "SELECT DISTINCT host_name, host_address, port FROM system.clusters FORMAT RowBinary");
  std::set<std::string> named;
  const auto take = [&](const std::string& name, const std::string& address, uint16_t port) {
    for (const std::string& host : {name, address}) {
      const std::string shard = fmt::format("{}:{}", host, port);
      const size_t at = message.find(shard);
      if (at != std::string::npos && !is_word_character(message[at + shard.size()]))
        named.insert(fmt::format("{}:{}", name, port));
    }
  };
  if (reply && reply->status == 200)
    std::ignore = read_rows<std::string, std::string, uint16_t>(reply->body, take);
  return fmt::to_string(fmt::join(named, ", "));
}

Failure Client::failure_of(const http::Reply& reply) {
  const auto failure = [](int code, std::string message) { return Failure(Error{std::move(message), code}); };
  if (reply.is_untrusted) return failure(EACCES, reply.failure);
  if (reply.status == 0) return failure(EAGAIN, reply.failure);
  if (reply.status == 200 && reply.is_cut)
    return failure(EAGAIN, "the answer was cut short, or is over 2 GiB");
  if (reply.status == 413) return failure(EMSGSIZE, "HTTP 413");
  const int number = error_number(reply.body);
  // The numbers are those of ClickHouse's ErrorCodes.cpp.
  if (reply.status == 401 || reply.status == 403 ||
      is_one_of(number, {164, 192, 193, 194, 195, 291, 497, 516})) {
    return failure(EACCES, fmt::format("the server denies access (its error {})\ngive a user who may do this "
                                       "with --credentials FILE, or in LOCUS_PUSH_CREDENTIALS",
                                       number));
  }
  if (number == 0) {
    if (reply.status >= 500 || reply.status == 429)
      return failure(EAGAIN, fmt::format("HTTP {}", reply.status));
    return failure(
        EACCES,
        fmt::format("HTTP {}\nthat is not ClickHouse's answer: the URL needs its HTTP port, 8123 by default",
                    reply.status));
  }
  const bool lacks_table =
      is_one_of(number, {60, 81}) || reply.body.find("There is no table") != std::string::npos;
  if (const std::string shards = shards_named_in(reply.body); !shards.empty()) {
    if (!lacks_table)
      return failure(EAGAIN,
                     fmt::format("the shard at {} does not answer, or has failed (ClickHouse's error {})",
                                 shards, number));
    return failure(ENOENT, fmt::format("the shard at {} lacks the tables\nrun 'locus push URL --cluster NAME "
                                       "--create' with that shard's URL",
                                       shards));
  }
  // A server that was given credentials could repeat them.
  const std::string_view words = trim(std::string_view(reply.body).substr(0, kLongestQuote));
  return failure(lacks_table                                                          ? ENOENT
                 : is_one_of(number, {3, 32, 159, 202, 209, 210, 241, 243, 252, 279}) ? EAGAIN
                                                                                      : EIO,
                 credentials_.scheme == http::Credentials::Scheme::none
                     ? printable(words)
                     : fmt::format("ClickHouse's error {}; its log has the text", number));
}

}  // namespace locus::clickhouse
