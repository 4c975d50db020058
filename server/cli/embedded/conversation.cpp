// The other end of this protocol is python/boxcar/_local/conversation.py.

#include "server/cli/embedded/conversation.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <utility>

#include "server/grpc/detector_methods.h"
#include "server/pipeline/stream_session.h"

namespace boxcar {
namespace {

/// Enough frames to keep the workers' batches full. The client has its own limit too.
constexpr size_t kWindow = 64;

enum class Kind : uint32_t {
  kDetect = 0,    ///< A DetectRequest, or its DetectResponse.
  kDescribe = 1,  ///< An empty request, answered with a ListModelsResponse.
  kBusy = 2,      ///< A DetectResponse with an error that may pass once other work is done.
};

/// Comes before each message. An image's bytes follow their request instead of lying inside it,
/// which spares both sides protobuf's copies of them.
struct Header {
  Kind kind = Kind::kDetect;
  uint32_t message_bytes = 0;
  uint64_t image_bytes = 0;
};

/// Brings work from the pipeline's threads to the conversation's, which it may outlive.
class Mailbox {
 public:
  Mailbox() : bell_(eventfd(0, EFD_CLOEXEC)) {
    if (bell_ < 0) fail(Code::kResourceExhausted, "cannot take a call: ", std::strerror(errno));
  }
  ~Mailbox() { close(bell_); }
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;

  /// Readable once there has been a post().
  int bell() const { return bell_; }

  void post(std::function<void()> work) {
    {
      const std::lock_guard lock(mutex_);
      posted_.push_back(std::move(work));
    }
    eventfd_write(bell_, 1);
  }

  void run_posted() {
    eventfd_t rings = 0;
    eventfd_read(bell_, &rings);
    std::unique_lock lock(mutex_);
    const std::vector<std::function<void()>> due = std::exchange(posted_, {});
    lock.unlock();
    for (const auto& work : due) work();
  }

 private:
  const int bell_;
  std::mutex mutex_;
  std::vector<std::function<void()>> posted_;
};

class Conversation {
 public:
  Conversation(Pipeline& pipeline, int socket) : pipeline_(pipeline), socket_(socket) {}
  ~Conversation() { hung_up_.request_stop(); }
  Conversation(const Conversation&) = delete;
  Conversation& operator=(const Conversation&) = delete;

  void run() {
    while (true) {
      std::array<pollfd, 2> waits{{{socket_, POLLRDHUP, 0}, {mailbox_->bell(), POLLIN, 0}}};
      if (session_.has_room()) waits[0].events |= POLLIN;
      if (poll(waits.data(), waits.size(), -1) < 0 && errno != EINTR) return;
      if ((waits[0].revents & ~POLLIN) != 0) return;
      if (waits[1].revents != 0) mailbox_->run_posted();
      for (; const Answer* answer = session_.next_answer(); session_.pop()) {
        const bool busy = answer->error && answer->error->code() == Code::kResourceExhausted;
        if (!send_message(busy ? Kind::kBusy : Kind::kDetect, answer->message)) return;
      }
      if (waits[0].revents != 0 && !take_request()) return;
    }
  }

 private:
  // Those that return a bool give false once the other end has hung up.

  bool take_request() {
    Header header;
    std::string bytes;
    if (!receive(&header, sizeof(header)) || !receive(bytes, header.message_bytes)) return false;
    if (header.kind == Kind::kDescribe) {
      return send_message(Kind::kDescribe, describe_models(pipeline_).SerializeAsString());
    }
    const auto message = std::make_shared<v1::DetectRequest>();
    require(header.kind == Kind::kDetect && message->ParseFromString(bytes),
            "a request makes no sense; use the program that came with the Python package");
    std::string& image = message->has_pixels() ? *message->mutable_pixels()->mutable_data()
                                               : *message->mutable_image();
    if (!receive(image, header.image_bytes)) return false;

    const FrameContext frame{tracker_, steady_now()};
    const auto start = [this, frame, message](const std::optional<Error>& dropped,
                                              const StreamSession<Answer>::Deliver& deliver) {
      answer_detect(pipeline_, frame, *message, caller_, dropped,
                    [mailbox = mailbox_, deliver](Answer answer) {
                      mailbox->post([deliver, answer = std::move(answer)]() mutable {
                        deliver(std::move(answer));
                      });
                    });
    };
    session_.add(start, message->latest_only());
    return true;
  }

  bool receive(std::string& bytes, size_t count) const {
    bytes.resize(count);
    return receive(bytes.data(), count);
  }

  bool receive(void* into, size_t count) const {
    for (size_t done = 0; done < count;) {
      const ssize_t got = recv(socket_, static_cast<char*>(into) + done, count - done, MSG_WAITALL);
      if (got < 0 && errno == EINTR) continue;
      if (got <= 0) return false;
      done += got;
    }
    return true;
  }

  bool send_message(Kind kind, const std::string& message) const {
    const Header header{kind, static_cast<uint32_t>(message.size())};
    const std::string whole =
        std::string(reinterpret_cast<const char*>(&header), sizeof(header)) + message;
    for (size_t done = 0; done < whole.size();) {
      const ssize_t sent = send(socket_, whole.data() + done, whole.size() - done, MSG_NOSIGNAL);
      if (sent < 0 && errno == EINTR) continue;
      if (sent < 0) return false;
      done += sent;
    }
    return true;
  }

  Pipeline& pipeline_;
  const int socket_;
  std::stop_source hung_up_;
  const Caller caller_{std::make_shared<CallRecord>("python", "", "", ""), kNoDeadline,
                       hung_up_.get_token()};
  const std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  const std::shared_ptr<StreamTracker> tracker_ = std::make_shared<StreamTracker>();
  StreamSession<Answer> session_{kWindow};
};

}  // namespace

void converse(Pipeline& pipeline, int socket) { Conversation(pipeline, socket).run(); }

}  // namespace boxcar
