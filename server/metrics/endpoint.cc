#include "server/metrics/endpoint.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <openssl/ssl.h>
#include <sys/eventfd.h>

#include <csignal>
#include <thread>

#include "base/status.h"
#include "base/thread.h"
#include "net/security/certificates.h"

namespace rowfleet {
namespace {

class EventEndpoint final : public MetricsEndpoint {
 public:
  EventEndpoint(std::shared_ptr<SSL_CTX> tls, std::function<std::string()> page)
      : tls_(std::move(tls)), page_(std::move(page)) {}

  ~EventEndpoint() override {
    if (!thread_.joinable()) return;
    eventfd_write(stop_.get(), 1);
    thread_.join();
  }

  absl::Status Listen(const std::vector<Address>& addresses) {
    if (events_ == nullptr || !stop_.valid()) return ErrnoError("cannot start");
    http_.reset(evhttp_new(events_.get()));
    evhttp_set_allowed_methods(http_.get(), EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(http_.get(), 16 << 10);
    evhttp_set_max_body_size(http_.get(), 0);
    evhttp_set_timeout(http_.get(), 30);
    evhttp_set_cb(http_.get(), "/metrics", Answer, this);
    if (tls_ != nullptr) evhttp_set_bevcb(http_.get(), AcceptTls, tls_.get());
    for (const Address& address : addresses) {
      RF_ASSIGN_OR_RETURN(UniqueFd bound, BindTcp(address));
      evutil_make_socket_nonblocking(bound.get());
      evconnlistener* const listener = evconnlistener_new(
          events_.get(), nullptr, nullptr, LEV_OPT_CLOSE_ON_EXEC, /*backlog=*/64, bound.get());
      if (listener == nullptr) return ErrnoError("cannot listen on ", address.ToString());
      evconnlistener_set_error_cb(listener, AwaitDescriptors);
      evhttp_bind_listener(http_.get(), listener);
      sockets_.push_back(std::move(bound));
    }
    event_base_once(events_.get(), stop_.get(), EV_READ, Stop, events_.get(), nullptr);
    thread_ = std::thread([this] {
      // OpenSSL writes to sockets that may be closed, and the signal is the program's to handle.
      sigset_t broken_pipe;
      sigemptyset(&broken_pipe);
      sigaddset(&broken_pipe, SIGPIPE);
      pthread_sigmask(SIG_BLOCK, &broken_pipe, nullptr);
      event_base_dispatch(events_.get());
      http_.reset();
    });
    return absl::OkStatus();
  }

 private:
  static void Stop(evutil_socket_t /*fd*/, int16_t /*what*/, void* events) {
    event_base_loopbreak(static_cast<event_base*>(events));
  }

  // Out of descriptors, the listener would stay ready and spin.
  static void AwaitDescriptors(evconnlistener* /*listener*/, void* /*http*/) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }

  static bufferevent* AcceptTls(event_base* events, void* context) {
    return bufferevent_openssl_socket_new(events, -1, SSL_new(static_cast<SSL_CTX*>(context)),
                                          BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE);
  }

  static void Answer(evhttp_request* request, void* self) {
    std::string page;
    if (!LogExceptions("the metrics", [&] { page = static_cast<EventEndpoint*>(self)->page_(); })) {
      return evhttp_send_error(request, HTTP_SERVUNAVAIL, nullptr);
    }
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                      "text/plain; version=0.0.4; charset=utf-8");
    evbuffer_add(evhttp_request_get_output_buffer(request), page.data(), page.size());
    evhttp_send_reply(request, HTTP_OK, "OK", nullptr);
  }

  const std::shared_ptr<SSL_CTX> tls_;
  const std::function<std::string()> page_;
  const UniqueFd stop_{eventfd(0, EFD_CLOEXEC)};
  std::vector<UniqueFd> sockets_;
  const std::unique_ptr<event_base, void (*)(event_base*)> events_{event_base_new(),
                                                                   event_base_free};
  std::unique_ptr<evhttp, void (*)(evhttp*)> http_{nullptr, evhttp_free};
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsEndpoint>> MetricsEndpoint::Start(
    const std::vector<Address>& listen, const Authenticator& authenticator,
    std::function<std::string()> page) {
  std::shared_ptr<SSL_CTX> tls;
  if (authenticator.tls != nullptr) {
    RF_ASSIGN_OR_RETURN(tls, MakeListenerContext(*authenticator.tls, authenticator.mutual_tls));
  }
  auto endpoint = std::make_unique<EventEndpoint>(std::move(tls), std::move(page));
  RF_RETURN_IF_ERROR(endpoint->Listen(listen));
  return endpoint;
}

}  // namespace rowfleet
