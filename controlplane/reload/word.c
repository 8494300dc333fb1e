#include "controlplane/reload/word.h"

#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

union enclosure {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

void word_say(int socket, enum reload_word word, int descriptor)
{
	union enclosure enclosure = {.bytes = {0}};
	struct msghdr message = {.msg_iov = &(struct iovec){&(uint8_t){word}, 1}, .msg_iovlen = 1};

	if (descriptor >= 0) {
		enclosure.header.cmsg_len = CMSG_LEN(sizeof(descriptor));
		enclosure.header.cmsg_level = SOL_SOCKET;
		enclosure.header.cmsg_type = SCM_RIGHTS;
		memcpy(enclosure.bytes + CMSG_LEN(0), &descriptor, sizeof(descriptor));
		message.msg_control = &enclosure;
		message.msg_controllen = sizeof(enclosure);
	}
	sendmsg(socket, &message, MSG_NOSIGNAL);
}

bool word_hear(int socket, enum reload_word *word, int *descriptor)
{
	uint8_t byte;
	union enclosure enclosure = {.bytes = {0}};
	struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
				 .msg_iovlen = 1,
				 .msg_control = &enclosure,
				 .msg_controllen = sizeof(enclosure)};

	if (recvmsg(socket, &message, MSG_CMSG_CLOEXEC) != 1)
		return false;
	*word = byte;
	*descriptor = -1;
	if (enclosure.header.cmsg_type == SCM_RIGHTS)
		memcpy(descriptor, enclosure.bytes + CMSG_LEN(0), sizeof(*descriptor));
	return true;
}
