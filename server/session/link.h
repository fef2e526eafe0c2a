// The transport behind scened_link: a session whose bytes the embedding program carries.
#ifndef SERVER_SESSION_LINK_H
#define SERVER_SESSION_LINK_H

#include "server/session/hub.h"

scened_status link_open(hub *host, scened_link **opened, scened_error *error);

#endif
