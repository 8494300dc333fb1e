/*
 * Asks for sold-out items over a veth, of any server: one that refuses in a single segment, or a
 * kernel that acknowledges, replies and closes in several. A conversation counts once its refusal
 * has been checked and both sides have closed. One that stalls is given up, and nothing is sent
 * twice. Exits with a description at a wrong reply.
 */
#pragma once

#include "play.h"
#include "veth.h"

/*
 * With a rate in the order, conversations start on schedule whatever the server does. Without one,
 * each that ends makes room for the next.
 */
struct score lossy_play(struct veth *link, struct crowd *crowd, const struct order *order);
