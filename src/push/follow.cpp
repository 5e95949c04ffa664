#include "push/follow.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/clock.h"
#include "profile/reader.h"
#include "profile/series_files.h"
#include "push/journal.h"
#include "query/heap.h"
#include "query/waits.h"

namespace locus::push {
namespace {

// The kernel reports a close before it drops the lock, and reports nothing on some file systems. So each
// change is followed by more looks, ever further apart.
constexpr uint64_t kShortestLookNs = 50 * kMillisecond;
constexpr uint64_t kLongestLookNs = 30 * kSecond;
// For a file that the server fails on, as a multiple of the first wait between retries.
constexpr uint64_t kPostponement = 300;

class Queue {
 public:
  Queue(const FollowOptions& options, Journal journal, Sender& sender, http::Waiter& waiter)
      : directory_(options.directory),
        max_age_ns_(options.max_age_ns),
        journal_(std::move(journal)),
        sender_(sender),
        waiter_(waiter) {}

  Result<void> run() {
    const UniqueFd changes(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    for (uint64_t pause = kShortestLookNs; !waiter_.is_stopping();) {
      // Listing a week of files takes a while, so the looks in between go only to those that are known.
      if (pause == kShortestLookNs || pause == kLongestLookNs || !is_watched_) {
        // Anew each time, as the directory may have been replaced.
        is_watched_ = inotify_add_watch(changes.get(), directory_.c_str(),
                                        IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE | IN_DELETE_SELF) >= 0;
        LOCUS_TRY(find_files());
      }
      LOCUS_TRY(send_finished_files());
      if (!waiter_.wait(pause, changes.get())) {
        pause = std::min(pause * 2, kLongestLookNs);
        continue;
      }
      pause = kShortestLookNs;
      for (std::array<char, 4096> events{}; read(changes.get(), events.data(), events.size()) > 0;) {
      }
    }
    return {};
  }

 private:
  Result<void> find_files() {
    const Result<std::vector<std::string>> names = profile::list_series_files(directory_);
    if (!names) {
      if (can_list_) warn(names.error().message + "; waiting for it");
      can_list_ = false;
      return {};
    }
    can_list_ = true;
    forget_all_but(*names);
    const std::string oldest = oldest_name();
    for (const std::string& name : *names) {
      if (name >= oldest && journal_.progress_of(name) != kFinished) unsent_.try_emplace(name);
    }
    return journal_.compact(*names);
  }

  // The first name that is not too old to send.
  std::string oldest_name() const {
    const uint64_t now = now_ns(CLOCK_REALTIME);
    return profile::series_file_name(now - std::min(now, max_age_ns_));
  }

  Result<void> send_finished_files() {
    for (auto entry = unsent_.begin(); entry != unsent_.end() && !waiter_.is_stopping();) {
      if (entry->first < oldest_name()) {
        warn(fmt::format("{}/{} passed --max-age before it could be sent", directory_, entry->first));
        entry = unsent_.erase(entry);
        continue;
      }
      if (now_ns() >= entry->second.not_before_ns) LOCUS_TRY(send_file(entry->first, entry->second));
      entry = journal_.progress_of(entry->first) == kFinished ? unsent_.erase(entry) : std::next(entry);
    }
    return {};
  }

  struct Unsent {
    uint64_t not_before_ns = 0;
    bool is_reported = false;
  };

  void forget_all_but(const std::vector<std::string>& names) {
    std::erase_if(unsent_, [&](const auto& entry) {
      if (std::binary_search(names.begin(), names.end(), entry.first)) return false;
      warn(fmt::format("{}/{} was deleted before it could be sent", directory_, entry.first));
      return true;
    });
  }

  Result<void> send_file(const std::string& name, Unsent& unsent) {
    const std::string path = fmt::format("{}/{}", directory_, name);
    Result<UniqueFd> file = profile::open_if_finished(path);
    // The next listing tells whether it is gone.
    if (!file && (file.error().code != ENOENT || access(path.c_str(), F_OK) == 0) && !unsent.is_reported) {
      unsent.is_reported = true;
      warn(file.error().message + "; going on with the other files");
    }
    if (!file || !*file) return {};

    Result<profile::Profile> profile = profile::read_profile(*file, path, sender_.options().warn);
    // While the server is away, an open file would keep the space that --keep frees.
    file->reset();
    if (!profile) {
      // It stays out of the state file, for a later locus may be able to read it.
      warn(profile.error().message + "; skipping it");
      unsent.not_before_ns = UINT64_MAX;
      return {};
    }
    query::explain_waits(*profile);
    query::derive_heap(*profile, {});
    LOCUS_TRY(sender_.send(*profile, path, journal_.progress_of(name),
                           [&](const Progress& progress) { return journal_.record(name, progress); }));
    unsent.not_before_ns = now_ns() + sender_.options().retry_wait_ns * kPostponement;
    return {};
  }

  void warn(const std::string& message) const { sender_.options().warn(message); }

  std::string directory_;
  uint64_t max_age_ns_;
  Journal journal_;
  Sender& sender_;
  http::Waiter& waiter_;
  std::map<std::string, Unsent> unsent_;
  bool can_list_ = true;
  bool is_watched_ = false;
};

}  // namespace

Result<void> follow_directory(const FollowOptions& options, Sender& sender, http::Waiter& waiter) {
  LOCUS_TRY(list_directory(options.directory));
  const std::string state_file =
      options.state_file.empty() ? options.directory + "/" + options.state_name : options.state_file;
  LOCUS_ASSIGN(Journal journal, Journal::open(state_file, sender.options().warn));
  sender.options().tell(fmt::format("sending the finished files of {} to {}", options.directory,
                                    sender.options().destination->name()));
  return Queue(options, std::move(journal), sender, waiter).run();
}

}  // namespace locus::push
