// Rules for the look-up and the TCP connection.
#include <cerrno>
#include <system_error>

#include <absl/strings/str_cat.h>

#include "diagnosis/finding.h"

namespace redial::internal {
namespace {

using absl::StrCat;

bool ErrorIs(const Evidence& e, std::initializer_list<int> errors) {
  return std::count(errors.begin(), errors.end(), e.seen.connect_error.value_or(ETIMEDOUT)) > 0;
}

std::string ErrorText(const Evidence& e) {
  return e.seen.connect_error ? std::generic_category().message(*e.seen.connect_error)
                              : "no answer";
}

bool IsUnix(const Evidence& e) { return e.to.target.kind == Target::Kind::kUnix; }

Finding Failed(const Evidence& e, Cause cause, std::string problem, std::string remedy) {
  return {cause, "connect", ErrorText(e), std::move(problem), std::move(remedy)};
}

Finding NoDescriptors(const char* step, const LocalFacts& local) {
  return {
      Cause::kOutOfResources, step, std::generic_category().message(EMFILE),
      StrCat("This process is out of file descriptors; its limit is ", local.descriptor_limit, "."),
      "Raise the limit (ulimit -n) or open fewer connections."};
}

MaybeFinding OutOfDescriptors(const Evidence& e) {
  if (!ErrorIs(e, {EMFILE, ENFILE})) return std::nullopt;
  return NoDescriptors("connect", e.local);
}

MaybeFinding OutOfPorts(const Evidence& e) {
  if (!ErrorIs(e, {EADDRINUSE, ENOBUFS, ENOMEM})) return std::nullopt;
  return Failed(
      e, Cause::kOutOfResources,
      StrCat("This machine has no local port or socket memory left to reach ", e.where, "."),
      "Open fewer connections, or widen net.ipv4.ip_local_port_range.");
}

MaybeFinding SourceCannotBeUsed(const Evidence& e) {
  const std::optional<Address>& source = e.to.route.source;
  if (!source || !e.seen.address || e.seen.address->is_loopback()) return std::nullopt;
  if (source->family() != e.seen.address->family()) {
    return Failed(
        e, Cause::kUnreachable,
        StrCat("The source address ", source->Host(), " and ", e.seen.address->Host(),
               " are of different address families."),
        StrCat("Change ", e.to.vocabulary.source_address(), ", or dial an address of its family."));
  }
  if (!ErrorIs(e, {EADDRNOTAVAIL})) return std::nullopt;
  return Failed(e, Cause::kUnreachable,
                StrCat("This machine cannot bind to the source address ", source->Host(), "."),
                StrCat("Set ", e.to.vocabulary.source_address(),
                       " to one that `ip address` lists, or bring its interface up."));
}

MaybeFinding ProxyIsDown(const Evidence& e) {
  if (!e.to.route.proxy) return std::nullopt;
  return ProxyFailed(e.to, StrCat("cannot be reached (", ErrorText(e), ")"), "Fix the proxy");
}

MaybeFinding SocketIsForbidden(const Evidence& e) {
  if (!IsUnix(e) || !ErrorIs(e, {EACCES, EPERM})) return std::nullopt;
  return Failed(e, Cause::kPermissionDenied,
                StrCat("This user has no permission to connect to ", e.where, "."),
                "Give it write access to the socket and search access to the folders above, or run "
                "as the server's user.");
}

MaybeFinding SocketIsOfAnotherType(const Evidence& e) {
  if (!IsUnix(e) || !ErrorIs(e, {EPROTOTYPE})) return std::nullopt;
  return Failed(e, Cause::kNotGrpc,
                StrCat(e.where, " is not a stream socket, so it is not a gRPC server."),
                "Check the path.");
}

MaybeFinding Refused(const Evidence& e) {
  if (!ErrorIs(e, {ECONNREFUSED, ENOENT, ENOTDIR, ELOOP})) return std::nullopt;
  if (e.seen.address && e.seen.address == e.local.redirected) {
    return Failed(
        e, Cause::kRefused,
        StrCat("This machine redirects connections to ", e.where,
               " to a port of its own, where nothing listens."),
        "In a service mesh that is the sidecar, which does not run before the init containers end. "
        "Wait in the main container, use a native sidecar, or exclude this port from redirection.");
  }
  const std::vector<Address>& typed = e.to.target.addresses;
  if (typed.size() == 1 && !IsUnix(e) && typed[0].is_wildcard()) {
    return Failed(
        e, Cause::kRefused,
        StrCat("Nothing listens on ", e.where, ": ", e.to.target.host,
               " is an address for a server to listen on, and to a client it means this machine."),
        "Start the server here, or dial the server's machine by its name.");
  }
  const char* remedy =
      "Start the server, or check the port; if it is running, it may listen only on loopback, and "
      "must listen on 0.0.0.0 or [::].";
  if (IsUnix(e)) {
    remedy = "Start the server, or check the path; in a container, mount the socket's folder.";
  } else if (e.seen.address && e.seen.address->is_loopback()) {
    remedy =
        "Start the server, or check the port; if it runs in another container or on another "
        "machine, dial that by its name.";
  }
  return Failed(e, Cause::kRefused, StrCat("Nothing listens on ", e.where, "."), remedy);
}

MaybeFinding QueueIsFull(const Evidence& e) {
  if (!(IsUnix(e) ? ErrorIs(e, {EAGAIN}) : ErrorIs(e, {ETIMEDOUT}) && e.local.queue_full))
    return std::nullopt;
  return Failed(
      e, Cause::kTimedOut,
      StrCat("A server listens on ", e.where, ", but its accept queue is full."),
      "It is frozen or overloaded: restart it, or raise its backlog and net.core.somaxconn.");
}

MaybeFinding PacketsAreDropped(const Evidence& e) {
  if (!ErrorIs(e, {ETIMEDOUT})) return std::nullopt;
  return Failed(e, Cause::kTimedOut, StrCat("Packets to ", e.where, " get no answer."),
                "Check that the host is up and that no firewall drops this port; failing that, the "
                "server may be overloaded, with a full accept queue.");
}

MaybeFinding FirewallForbids(const Evidence& e) {
  if (!ErrorIs(e, {EACCES, EPERM, ENOPROTOOPT})) return std::nullopt;
  return Failed(e, Cause::kUnreachable,
                StrCat("A firewall or a security policy rejects connections to ", e.where, " (",
                       ErrorText(e), ")."),
                "Allow this port, on this machine and at the server.");
}

// The kernel gives the same error for a firewall's ICMP "prohibited" as for a host on the local
// network that does not answer.
MaybeFinding HostIsDownOrRejects(const Evidence& e) {
  if (!ErrorIs(e, {EHOSTUNREACH, EHOSTDOWN})) return std::nullopt;
  return Failed(e, Cause::kUnreachable,
                StrCat("Either a firewall rejects connections to ", e.where,
                       ", or that host is down (", ErrorText(e), ")."),
                "Open the port in its firewall, or check the address.");
}

MaybeFinding NoRoute(const Evidence& e) {
  if (!ErrorIs(e, {EADDRNOTAVAIL, EAFNOSUPPORT, EINVAL, ENETDOWN, ENETUNREACH, ENONET}))
    return std::nullopt;
  const bool ipv6 = e.seen.address && e.seen.address->family() == AF_INET6;
  return Failed(e, Cause::kUnreachable,
                StrCat("There is no route to ", e.where, " (", ErrorText(e), ")."),
                ipv6 ? "Check the address, and that this machine or container has IPv6 (a "
                       "link-local address also needs %interface)."
                     : "Check the address, and this machine's or container's routes.");
}

}  // namespace

MaybeFinding JudgeConnect(const Evidence& e) {
  if (e.seen.connect_error == 0 || !(e.seen.address || e.seen.connect_error)) return std::nullopt;
  return FirstOf({OutOfDescriptors, OutOfPorts, SourceCannotBeUsed, ProxyIsDown, SocketIsForbidden,
                  SocketIsOfAnotherType, Refused, QueueIsFull, PacketsAreDropped, FirewallForbids,
                  HostIsDownOrRejects, NoRoute},
                 e)
      .value_or(Unknown(e, "connect", ErrorText(e)));
}

Finding JudgeLookup(const Destination& to, const Lookup& lookup, const LocalFacts& local) {
  const std::string text = lookup.kind == Lookup::Kind::kSilent ? "no answer" : lookup.text;
  const std::string& name = to.target.host;
  if (lookup.kind == Lookup::Kind::kNoDescriptors) return NoDescriptors("dns", local);
  if (to.route.proxy && to.route.proxy->port == 0) {
    return ProxyFailed(to, "is not written as http://[user:password@]host:port",
                       "Remove any stray character and percent-encode the password");
  }
  if (to.route.proxy) {
    return ProxyFailed(to, StrCat("has a name that does not resolve (", text, ")"),
                       "Check its spelling");
  }
  const std::string& server = to.target.name_server;
  const std::string asked =
      server.empty() ? "DNS" : StrCat("The name server ", server, ", which the target names,");
  const bool searched = !local.search_list.empty() && name.back() != '.';
  if (lookup.kind == Lookup::Kind::kNotFound) {
    return {
        Cause::kNameNotFound, "dns", "no such name",
        StrCat(asked, " has no address for ", name,
               searched ? ", by itself or in the search list (" + local.search_list + ")." : "."),
        IsTextOfUnsetValue(name)
            ? "The target may have been made from a variable that is unset."
            : "Check the spelling and the namespace, or wait for the service to be created."};
  }
  std::string remedy = "Check the name servers in /etc/resolv.conf, or dial a numeric address.";
  if (!server.empty() && searched) {
    remedy = StrCat(
        "Check that server. It may also have been asked for the name in this machine's search list "
        "(",
        local.search_list, "), which a dot after the name prevents.");
  } else if (!server.empty()) {
    remedy = "Check that server, or dial a numeric address.";
  }
  return {Cause::kDnsUnavailable, "dns", text,
          StrCat(asked, " gave no answer for ", name, " (", text, ")."), remedy};
}

}  // namespace redial::internal
