#include "tests/support/proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "net/host/host.h"
#include "tests/support/matchers.h"
#include "tests/support/process.h"

namespace rowfleet {

Proxy::Proxy(int listen_port, int target_port)
    : target_port_(target_port), listener_(Must(BindTcp({"127.0.0.1", listen_port}))) {
  EXPECT_EQ(listen(listener_.get(), SOMAXCONN), 0);
  thread_ = std::thread([this] { Run(); });
}

Proxy::~Proxy() {
  stopping_ = true;
  thread_.join();
}

void Proxy::Cut() {
  cut_wanted_ = true;
  EXPECT_TRUE(Eventually([this] { return !cut_wanted_; }));
}

void Proxy::Run() {
  while (!stopping_) {
    if (cut_wanted_ || bytes_since_cut_ >= cut_every_) {
      links_.clear();
      bytes_since_cut_ = 0;
      ++cuts_;
      lose_replies_ = false;
      cut_wanted_ = false;
    }
    std::vector<pollfd> waits = {{listener_.get(), POLLIN, 0}};
    for (const Link& link : links_) {
      waits.insert(waits.end(), {{link.client.get(), POLLIN, 0}, {link.server.get(), POLLIN, 0}});
    }
    poll(waits.data(), waits.size(), 5);
    links_.remove_if([this](const Link& link) {
      return !Forward(link.client, &link.server) ||
             !Forward(link.server, lose_replies_ ? nullptr : &link.client);
    });
    if (waits[0].revents != 0) Accept();
  }
}

void Proxy::Accept() {
  Link link{UniqueFd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)),
            UniqueFd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0))};
  const sockaddr_in target{AF_INET, htons(target_port_), {htonl(INADDR_LOOPBACK)}};
  if (connect(link.server.get(), reinterpret_cast<const sockaddr*>(&target), sizeof target) != 0) {
    return;
  }
  for (const int fd : {link.client.get(), link.server.get()}) {
    const int on = 1;
    const timeval limit{.tv_sec = 2};  // A peer that does not read loses its link.
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  }
  links_.push_back(std::move(link));
}

bool Proxy::Forward(const UniqueFd& from, const UniqueFd* to) {
  std::array<char, 16384> bytes;
  const ssize_t size = recv(from.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
  if (size <= 0) return size < 0 && errno == EAGAIN;
  bytes_since_cut_ += size;
  return to == nullptr || send(to->get(), bytes.data(), size, MSG_NOSIGNAL) == size;
}

}  // namespace rowfleet
