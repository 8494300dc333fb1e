/* Buyers: each opens one connection, places a few orders, and leaves in its own way. */
#pragma once

#include "simulator/order.h"

void clients_plan(void);
void clients_check_ended(void);
