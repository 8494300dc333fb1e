/*
 * Promises 1 and 6: a running engine makes no system call, allocates nothing and reads no clock.
 * The kernel enforces the first; the linker routes the others, which may not need it, through here.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "common/memory.h"
#include "unit/engine/story.h"

#define CALLED_THE_LIBRARY 77

static bool is_sealed;

/* Not _exit, before which a sanitizer makes system calls of its own. */
static void leave(int status)
{
	syscall(SYS_exit_group, status);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses): the linker's names */
#define FORBID(result, name, parameters, arguments) \
	result __real_##name parameters;            \
	result __wrap_##name parameters;            \
	result __wrap_##name parameters             \
	{                                           \
		if (is_sealed)                      \
			leave(CALLED_THE_LIBRARY);  \
		return __real_##name arguments;     \
	}

FORBID(void *, malloc, (size_t bytes), (bytes))
FORBID(void *, calloc, (size_t count, size_t bytes), (count, bytes))
FORBID(void *, realloc, (void *old, size_t bytes), (old, bytes))
FORBID(void *, aligned_alloc, (size_t alignment, size_t bytes), (alignment, bytes))
FORBID(int, posix_memalign, (void **out, size_t alignment, size_t bytes), (out, alignment, bytes))
FORBID(char *, strdup, (const char *original), (original))
FORBID(int, clock_gettime, (clockid_t clock, struct timespec *out), (clock, out))
FORBID(int, gettimeofday, (struct timeval * out, void *zone), (out, zone))
FORBID(time_t, time, (time_t * out), (out))
/* NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses) */

static void seal(void)
{
	struct sock_filter only_exit[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog program = {ARRAY_LENGTH(only_exit), only_exit};

	if (prctl(PR_SET_DUMPABLE, 0) != 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
		leave(EXIT_FAILURE);
	is_sealed = true;
}

/* The child's wait status. A failed assertion has to write, and so ends in SIGSYS too. */
static int run_sealed(void (*work)(void))
{
	pid_t child = fork();
	int status = -1;

	if (child == 0) {
		seal();
		work();
		leave(EXIT_SUCCESS);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	return status;
}

static void hold_a_sale(void)
{
	struct network_scratch scratch;
	struct peer refused = client_asking(SOLD_OUT), garbled = client_asking("\1\r\n\r\n");

	assert_status(&refused, 410);
	assert_status(&garbled, 400);

	struct exchange lossy = download_to(new_client(), 60000);
	struct packet too_big = network_too_big(peer_take_content(&lossy.client), 1300, &scratch);
	scene_send(&too_big);
	scene_forget();
	scene_wait(2 * SECONDS);
	assert_string_equal(body_of(peer_read(&lossy.client)), filler(60000));

	peer_send(&lossy.client,
		  text("POST /order HTTP/1.1\r\nHost: shop\r\nCookie: uid=1\r\n"
		       "Content-Type: application/json\r\nTransfer-Encoding: chunked\r\n"
		       "A: %s\r\n\r\n9\r\n{\"sku\":1}\r\n0\r\n\r\n",
		       filler(9000)));
	assert_contains(peer_read(&lossy.server), "{\"sku\":1}");
	peer_signal(&lossy.server, RST);
	assert_status(&lossy.client, 502);

	for (int i = 0; i < 300; i++)
		client_asking(i % 2 ? "GET /" : GET("/rush"));
	assert_true(events(CONNECTIONS_EVICTED) > 0 && requests(RATE_LIMITED) > 0);
	scene_drain();
}

static void a_whole_sale_needs_no_system_call_no_allocation_and_no_clock(void **state)
{
	(void)state;
	BEGIN();
	assert_int_equal(run_sealed(hold_a_sale), 0);
	hold_a_sale();
}

/* Memory that is only promised would be a page fault in the packet loop, or be missing. */
static void a_table_is_resident_from_the_start(void **state)
{
	static unsigned char is_resident[16384];
	size_t page_bytes = getpagesize();
	void *table = table_allocate(ARRAY_LENGTH(is_resident), page_bytes);

	(void)state;
	assert_int_equal(mincore(table, ARRAY_LENGTH(is_resident) * page_bytes, is_resident), 0);
	assert_null(memchr(is_resident, 0, sizeof(is_resident)));
	table_free(table);
}

static void yield(void)
{
	syscall(SYS_sched_yield);
}

static void create_a_box(void)
{
	box_create(&(struct box_options){0});
}

static void read_the_clock(void)
{
	time(NULL);
}

static void the_seal_catches_what_it_should(void **state)
{
	int status = run_sealed(yield);

	(void)state;
	assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS);
	assert_int_equal(run_sealed(create_a_box), W_EXITCODE(CALLED_THE_LIBRARY, 0));
	assert_int_equal(run_sealed(read_the_clock), W_EXITCODE(CALLED_THE_LIBRARY, 0));
}

int main(void)
{
	const struct CMUnitTest stories[] = {
		STORY(a_whole_sale_needs_no_system_call_no_allocation_and_no_clock),
		STORY(a_table_is_resident_from_the_start),
		STORY(the_seal_catches_what_it_should),
	};

	return TELL(stories);
}
