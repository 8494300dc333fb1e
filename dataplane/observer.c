#include "observer.h"

#include "admit/explain.h"
#include "box.h"
#include "common/memory.h"
#include "observe/drain.h"
#include "validate.h"
#include "xdp/kernel_lists.h"

#define BAD_QUESTION ((struct span){0})

struct observer {
	struct sample_ring *sample_rings;
	struct tap *taps;
	struct admit_workspace *workspace;
	uint64_t capture; /* its reader's identity, or 0 */
	uint64_t capture_lapses_ns;
	union {
		struct explanation explanation;
		struct sample samples[SAMPLES_PER_MESSAGE];
		struct {
			struct capture_answer header;
			char frames[CAPTURE_ANSWER_BYTES];
		} capture;
	} answer;
};

struct observer *observer_create(struct engine_settings *engine)
{
	struct observer *observer = table_allocate(1, sizeof(*observer));
	unsigned lcores = engine->settings->lcore_count;

	if (!observer)
		return NULL;
	observer->sample_rings = engine->sample_rings =
		table_allocate(lcores, sizeof(struct sample_ring));
	observer->taps = engine->taps = table_allocate(lcores, sizeof(struct tap));
	observer->workspace =
		admit_workspace_create(NULL); /* it spends nothing, so counts nothing */
	if (observer->sample_rings && observer->taps && observer->workspace)
		return observer;
	observer_destroy(observer);
	return NULL;
}

void observer_destroy(struct observer *observer)
{
	if (!observer)
		return;
	admit_workspace_destroy(observer->workspace);
	table_free(observer->taps);
	table_free(observer->sample_rings);
	table_free(observer);
}

static struct span answer_explain(struct box *box, struct span body)
{
	struct explanation *explanation = &box->observer->answer.explanation;
	struct explain_question question;

	if (body.length < sizeof(question))
		return BAD_QUESTION;
	memcpy(&question, body.data, sizeof(question));
	admit_explain(box->judge, box->observer->workspace, &question,
		      span_after(body, sizeof(question)), clock_now_ns(), explanation);
	return (struct span){(const char *)explanation, sizeof(*explanation)};
}

static struct span answer_samples(struct box *box)
{
	struct observer *observer = box->observer;
	unsigned count = drain_samples(observer->sample_rings, box->settings.lcore_count,
				       observer->answer.samples, SAMPLES_PER_MESSAGE);

	return (struct span){(const char *)observer->answer.samples, count * sizeof(struct sample)};
}

/* Returns once no lcore writes to its tap. */
static void close_taps(struct box *box)
{
	if (box->driver->kernel_lists)
		kernel_lists_watch(box->driver->kernel_lists, NULL);
	for (unsigned i = 0; i < box->settings.lcore_count; i++)
		box->observer->taps[i].is_open = false;
	crew_synchronize(box->crew);
}

static void open_taps(struct box *box, const struct capture_question *question)
{
	for (unsigned i = 0; i < box->settings.lcore_count; i++) {
		struct tap *tap = &box->observer->taps[i];

		tap->ring.read = tap->ring.written;
		tap->lost = 0;
		tap->has_filter = question->has_filter;
		tap->filter = question->filter;
		tap->is_open = true;
	}
	if (box->driver->kernel_lists)
		kernel_lists_watch(box->driver->kernel_lists,
				   question->has_filter ? &question->filter : &(struct prefix){0});
}

void observer_expire(struct box *box)
{
	struct observer *observer = box->observer;

	if (observer && observer->capture && clock_now_ns() > observer->capture_lapses_ns) {
		close_taps(box);
		observer->capture = 0;
	}
}

/* Returns the length of the frames. */
static size_t read_capture(struct box *box, enum capture_step step, struct capture_answer *answer)
{
	struct observer *observer = box->observer;
	bool has_more;

	if (step == CAPTURE_END)
		close_taps(box);

	size_t length =
		drain_taps(observer->taps, box->settings.lcore_count,
			   observer->answer.capture.frames, CAPTURE_ANSWER_BYTES, &has_more);
	answer->has_more = has_more;
	for (unsigned i = 0; i < box->settings.lcore_count; i++)
		answer->lost += observer->taps[i].lost;
	observer->capture_lapses_ns = clock_now_ns() + CAPTURE_LEASE_MS * NS_PER_MS;
	if (step == CAPTURE_END && !has_more)
		observer->capture = 0;
	return length;
}

static struct span answer_capture(struct box *box, struct span body)
{
	struct observer *observer = box->observer;
	struct capture_answer *answer = &observer->answer.capture.header;
	struct capture_question question;
	size_t length = 0;

	if (body.length != sizeof(question))
		return BAD_QUESTION;
	memcpy(&question, body.data, sizeof(question));
	if (!question.identity || question.step > CAPTURE_END ||
	    !validate_list_prefix(&question.filter))
		return BAD_QUESTION;
	if (question.step == CAPTURE_BEGIN && !observer->capture) {
		observer->capture = question.identity;
		open_taps(box, &question);
	}
	*answer = (struct capture_answer){.standing = CAPTURE_GRANTED};
	if (observer->capture == question.identity)
		length = read_capture(box, question.step, answer);
	else
		answer->standing = question.step == CAPTURE_BEGIN ? CAPTURE_TAKEN : CAPTURE_LAPSED;
	return (struct span){(const char *)answer, sizeof(*answer) + length};
}

struct span observer_answer(struct box *box, enum message_type question, struct span body)
{
	if (!box->observer)
		return BAD_QUESTION;
	observer_expire(box);
	if (question == MESSAGE_EXPLAIN)
		return answer_explain(box, body);
	if (question == MESSAGE_CAPTURE)
		return answer_capture(box, body);
	return body.length == 0 ? answer_samples(box) : BAD_QUESTION;
}
