// Serves the files in --assets. They are opened and read off the loop, a block at a time.
#ifndef SERVER_WEB_DOWNLOAD_H
#define SERVER_WEB_DOWNLOAD_H

#include "server/web/routes.h"

route_handler download_serve;

#endif
