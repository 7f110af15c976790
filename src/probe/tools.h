#ifndef REDIAL_PROBE_TOOLS_H_
#define REDIAL_PROBE_TOOLS_H_

#include <memory>

#include "diagnosis/observation.h"
#include "options/destination.h"
#include "probe/tls_session.h"
#include "runtime/system.h"

namespace redial::internal {

// What knocks and probes need of the layer above, which holds the credentials and makes channels.
class ProbeTools {
 public:
  // How far a gRPC channel goes.
  enum class Depth {
    kConnect,  // only whether it connects
    kExplain,  // and, if it does not, why
    kCall,     // and, if it does, the health call
  };

  virtual ~ProbeTools() = default;

  virtual const Destination& destination() const = 0;
  // Null in a build without OpenSSL. Slow at first, so not for the loop.
  virtual std::shared_ptr<const TlsClient> GetTlsClient() const = 0;
  // Tries the address in `seen` with a gRPC channel of its own, and fills in the verdict. Only gRPC
  // can say whether the user's credentials accept a server, and only a channel with one address
  // says it of the right one. `on_done` runs later, and may drop the job. Loop only.
  virtual Job AskGrpc(AddressObservation* seen, Depth depth, Task on_done) const = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_PROBE_TOOLS_H_
