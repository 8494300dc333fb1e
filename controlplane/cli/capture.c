/* `rushgate capture`: fetches the dataplane's frames step by step, and writes them to a file. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "controlplane/cli/observing.h"
#include "controlplane/cli/pcapng.h"
#include "controlplane/config/syntax.h"
#include "controlplane/system.h"
#include "controlplane/text.h"

#define DEFAULT_DURATION_MS 10000
#define DEFAULT_PACKETS 100000
#define DEFAULT_BYTES 100000000
#define LEAST_BYTES 1000 /* for the file's own headers */
#define PAUSE_US 5000

struct capture {
	const struct invocation *invocation;
	struct capture_question question;
	FILE *file;
	uint64_t most_packets, most_bytes;
	uint64_t clock_offset_ns; /* from the frames' clock to Unix time */
	uint64_t packets, bytes, lost;
	bool is_full;
	bool has_more;
	const char *ended_by;
	json_t *error;
};

static uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static void fail_to_write(struct capture *capture)
{
	if (!capture->error)
		capture->error =
			text_json_format("cannot write %s: %m", capture->invocation->operand);
}

/* For its owner alone, since it will hold cookies: also a file that was there before. */
static int open_private(const char *path)
{
	int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	struct stat file;

	if (descriptor < 0 || (fstat(descriptor, &file) == 0 && !S_ISREG(file.st_mode)) ||
	    (fchmod(descriptor, 0600) == 0 && ftruncate(descriptor, 0) == 0))
		return descriptor;
	close(descriptor);
	return -1;
}

/* No other signal ends a write, and by now the dataplane has ended the capture. */
static void on_stalled_write(int unused)
{
	static const char message[] =
		"rushgate: error: the capture ended early: its reader or disk has stalled\n";

	(void)unused;
	(void)!write(STDERR_FILENO, message, sizeof(message) - 1);
	_exit(EXIT_FAILURE);
}

static void create_file(struct capture *capture, const json_t *ports)
{
	const char *path = capture->invocation->operand;
	int descriptor = strcmp(path, "-") == 0 ? dup(STDOUT_FILENO) : open_private(path);

	if (descriptor < 0) {
		fail_to_write(capture);
		return;
	}
	catch_interruptions(); /* no sooner: opening a named pipe waits for its reader */
	capture->file = must_have(fdopen(descriptor, "w"));
	capture->bytes = pcapng_write_section(capture->file);
	for (size_t i = 0; i < json_array_size(ports); i++)
		capture->bytes += pcapng_write_interface(
			capture->file, span_of(json_string_value(json_array_get(ports, i))));
}

static void write_frame(struct capture *capture, const struct captured_frame *frame,
			const char *bytes)
{
	if (pcapng_write_frame(NULL, frame, 0, bytes) > capture->most_bytes - capture->bytes) {
		capture->is_full = true;
		capture->ended_by = "bytes";
		return;
	}
	capture->bytes += pcapng_write_frame(capture->file, frame,
					     frame->time_ns + capture->clock_offset_ns, bytes);
	if (++capture->packets == capture->most_packets) {
		capture->is_full = true;
		capture->ended_by = "count";
	}
}

static unsigned hex_digit(char digit)
{
	return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

static void write_frames(struct capture *capture, const json_t *frames)
{
	static char decoded[CAPTURE_ANSWER_BYTES];
	const char *hex = json_string_value(frames);
	struct span rest = {decoded, MIN(json_string_length(frames) / 2, sizeof(decoded))};
	struct captured_frame frame;

	for (size_t i = 0; i < rest.length; i++)
		decoded[i] = (char)(hex_digit(hex[2 * i]) << 4 | hex_digit(hex[2 * i + 1]));
	while (!capture->is_full && rest.length >= sizeof(frame)) {
		memcpy(&frame, rest.data, sizeof(frame));
		rest = span_after(rest, sizeof(frame));
		if (frame.length > rest.length)
			break;
		write_frame(capture, &frame, rest.data);
		rest = span_after(rest, frame.length);
	}
	if (fflush(capture->file) != 0)
		fail_to_write(capture);
}

/* False if the gateway refused it. */
static bool take_step(struct capture *capture, enum capture_step step)
{
	struct span question = {(const char *)&capture->question, sizeof(capture->question)};
	json_t *error;

	capture->question.step = step;

	json_t *answer = gateway_result(capture->invocation, REQUEST_CAPTURE, question, &error);
	if (!answer) {
		json_decref(capture->error);
		capture->error = error;
		return false;
	}
	/* Only now, so that a refused capture leaves an older file as it was. */
	if (step == CAPTURE_BEGIN)
		create_file(capture, json_object_get(answer, "ports"));
	if (!capture->error && !capture->is_full) {
		capture->lost = number_at(answer, "lost");
		alarm(CAPTURE_LEASE_MS / 1000);
		write_frames(capture, json_object_get(answer, "frames"));
		alarm(0);
	}
	capture->has_more = flag_at(answer, "has_more");
	json_decref(answer);
	return true;
}

static void record(struct capture *capture, int64_t duration_ms)
{
	if (!take_step(capture, CAPTURE_BEGIN))
		return;

	int64_t deadline_ms = monotonic_ms() + duration_ms;
	if (!capture->error)
		log_info("capturing for at most %g s; Ctrl-C ends it sooner",
			 (double)duration_ms / 1000);
	while (!capture->error && !capture->is_full && !was_interrupted() &&
	       monotonic_ms() < deadline_ms) {
		if (!capture->has_more)
			usleep(PAUSE_US);
		if (!take_step(capture, CAPTURE_READ))
			return;
	}
	if (!capture->is_full)
		capture->ended_by = was_interrupted() ? "signal" : "time";
	while (take_step(capture, CAPTURE_END) && capture->has_more)
		continue;
}

static void print_summary(const struct capture *capture, FILE *out)
{
	json_t *summary = json_pack(
		"{so sI sI sI ss}", "file", text_json(span_of(capture->invocation->operand)),
		"packets", (json_int_t)capture->packets, "bytes", (json_int_t)capture->bytes,
		"lost", (json_int_t)capture->lost, "ended_by", capture->ended_by);

	if (capture->invocation->json)
		json_dumpf(summary, out, JSON_INDENT(2) | JSON_ENSURE_ASCII);
	else
		fprintf(out, "%s: %lld packets, %lld bytes, %lld lost; ended by %s",
			PRINTABLE(json_object_get(summary, "file")), number_at(summary, "packets"),
			number_at(summary, "bytes"), number_at(summary, "lost"), capture->ended_by);
	fputc('\n', out);
	json_decref(summary);
}

int capture_frames(const struct invocation *invocation)
{
	const char *filter = invocation_option(invocation, "address");
	bool to_stdout = strcmp(invocation->operand, "-") == 0;
	struct capture capture = {
		.invocation = invocation,
		.question.identity = (uint64_t)arc4random() << 32 | (uint32_t)getpid(),
		.most_packets = amount_option(invocation, "count", DEFAULT_PACKETS),
		.most_bytes = amount_option(invocation, "bytes", DEFAULT_BYTES),
		.clock_offset_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC),
	};

	if (to_stdout && isatty(STDOUT_FILENO))
		MISUSE("a capture is binary; name a file, or pipe it to `tcpdump -r -`");
	if (capture.most_bytes < LEAST_BYTES)
		MISUSE("--bytes is at least %d", LEAST_BYTES);
	capture.question.has_filter =
		filter && list_entry_parse(span_of(filter), &capture.question.filter);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGALRM, on_stalled_write);
	record(&capture,
	       invocation->duration_ms ? (int64_t)invocation->duration_ms : DEFAULT_DURATION_MS);
	if (capture.file && fclose(capture.file) != 0)
		fail_to_write(&capture);
	if (capture.error)
		return print_failure(to_stdout ? &(struct invocation){0} : invocation,
				     capture.error);
	print_summary(&capture, to_stdout ? stderr : stdout);
	return EXIT_SUCCESS;
}
