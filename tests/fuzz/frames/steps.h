/*
 * What a script can make a few clients and servers do. They know their checksums, cookies and
 * sequence numbers, and bend them only as far as the script says.
 */
#pragma once

/* Every peer is then a client that has not connected. */
void steps_begin(void);
void steps_take_one(void);
