// What a reply means for the piece that was sent. Only Pyroscope's own word settles a piece: a proxy's
// 400, or the 200 of a login page, must not empty the queue.
#pragma once

#include "push/destination.h"

namespace locus::push {

// A server that was given credentials could repeat them in any encoding, so none of its words are quoted.
Verdict judge(const http::Reply& reply, bool has_credentials);

}  // namespace locus::push
