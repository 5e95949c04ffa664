// Grafana Pyroscope as a destination.
#pragma once

#include "push/destination.h"

namespace locus::push {

// Fails if the tenant breaks Pyroscope's rules for one.
Result<std::unique_ptr<Destination>> make_pyroscope(const http::Address& address, const std::string& tenant,
                                                    PieceOptions options);

}  // namespace locus::push
