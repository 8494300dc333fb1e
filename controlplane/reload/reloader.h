/*
 * The control plane's part in a reload, for `rushgate reload` and SIGHUP. It has the supervisor
 * read the files, offers the policy to the dataplane, and only then changes the lists. Up to the
 * dataplane's yes, a failure changes nothing. One reload runs at a time.
 */
#pragma once

#include "controlplane/reload/source.h"

struct controlplane;
struct reloader;

struct reloader *reloader_create(struct controlplane *plane, const struct reload_channel *channel);
