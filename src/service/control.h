/*
 * The control socket's server, on the main thread. A connection carries one exchange: a line of
 * JSON such as {"order":"limit","host":"a.example","limit":3}, answered by a line such as
 * {"ok":true,"length":24} and that many bytes of text for the user.
 */
#pragma once

#include "service/service.h"

struct control;

/*
 * Logs what it does. A daemon serves without its default socket, and then `*control` is NULL; but
 * not without one that the settings name, and then this returns false.
 */
bool control_open(const struct config *config, struct control **control);

/* Commands wait until this. So the socket can be opened first, and whoever finds the proxy
 * listening finds it too. */
void control_start(struct control *control, struct service *service);

/* Before service_free. Runs the loop until answers that are being prepared have been. */
void control_close(struct control *control);
