#include "controlplane/observe/log_writer.h"

#include <pthread.h>
#include <unistd.h>

#include "controlplane/observe/verdict_log.h"
#include "controlplane/system.h"

struct batch {
	size_t count;
	struct sample samples[LOG_WRITER_MOST_WAITING];
};

struct log_writer {
	pthread_t thread;
	bool has_file; /* the caller's own */

	pthread_mutex_t lock; /* covers the rest, and is never held during I/O */
	pthread_cond_t has_work;
	struct batch batches[2], *waiting; /* the thread writes the other */
	struct verdict_log next;
	bool must_switch, must_end, is_behind;
	int error;
};

static void close_file(int descriptor)
{
	if (descriptor >= 0)
		close(descriptor);
}

/* Called with the lock, which it gives up meanwhile. */
static void write_waiting(struct log_writer *writer, struct verdict_log *log)
{
	struct batch *batch = writer->waiting;
	int former = writer->must_switch ? log->descriptor : -1;

	if (writer->must_switch)
		*log = writer->next;
	writer->must_switch = false;
	writer->waiting = &writer->batches[batch == writer->batches];
	pthread_mutex_unlock(&writer->lock);

	close_file(former);
	if (log->descriptor >= 0)
		verdict_log_write(log, batch->samples, batch->count, monotonic_ms(),
				  unix_time_ms());
	batch->count = 0;

	pthread_mutex_lock(&writer->lock);
	writer->error = log->error;
}

static void *work(void *context)
{
	struct log_writer *writer = context;
	struct verdict_log log = {.descriptor = -1};

	pthread_mutex_lock(&writer->lock);
	for (;;) {
		if (writer->must_switch || writer->waiting->count > 0) {
			write_waiting(writer, &log);
			continue;
		}
		writer->is_behind = false;
		if (writer->must_end)
			break;
		pthread_cond_wait(&writer->has_work, &writer->lock);
	}
	pthread_mutex_unlock(&writer->lock);
	close_file(log.descriptor);
	return NULL;
}

struct log_writer *log_writer_create(void)
{
	struct log_writer *writer = NEW(struct log_writer);

	pthread_mutex_init(&writer->lock, NULL);
	pthread_cond_init(&writer->has_work, NULL);
	writer->waiting = writer->batches;
	return must_have(pthread_create(&writer->thread, NULL, work, writer) == 0 ? writer : NULL);
}

static void unlock_and_wake(struct log_writer *writer)
{
	pthread_cond_signal(&writer->has_work);
	pthread_mutex_unlock(&writer->lock);
}

void log_writer_destroy(struct log_writer *writer)
{
	pthread_mutex_lock(&writer->lock);
	writer->must_end = true;
	unlock_and_wake(writer);
	pthread_join(writer->thread, NULL);
	free(writer);
}

void log_writer_switch(struct log_writer *writer, int descriptor, uint32_t lines_per_second)
{
	pthread_mutex_lock(&writer->lock);

	int unused = writer->must_switch ? writer->next.descriptor : -1;
	writer->next = (struct verdict_log){descriptor, .lines_per_second = lines_per_second};
	writer->must_switch = true;
	unlock_and_wake(writer);
	writer->has_file = descriptor >= 0;
	close_file(unused);
}

void log_writer_add(struct log_writer *writer, const struct sample *samples, size_t count)
{
	if (!writer->has_file || count == 0)
		return;
	pthread_mutex_lock(&writer->lock);

	struct batch *batch = writer->waiting;
	if (count > LOG_WRITER_MOST_WAITING - batch->count) {
		writer->is_behind = true;
	} else {
		memcpy(batch->samples + batch->count, samples, count * sizeof(*samples));
		batch->count += count;
	}
	unlock_and_wake(writer);
}

const char *log_writer_trouble(struct log_writer *writer)
{
	pthread_mutex_lock(&writer->lock);

	int error = writer->error;
	bool is_behind = writer->is_behind;
	pthread_mutex_unlock(&writer->lock);
	return error ? strerror(error) : is_behind ? "its disk is too slow" : NULL;
}
