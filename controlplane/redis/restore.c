/* Writes a mirror's entries back to a Redis that has lost them. See mirror.h. */
#include "controlplane/redis/mirror.h"

#define PAGE_MEMBERS 500
#define RETRY_MS 500

struct page {
	const char *words[3 + 2 * PAGE_MEMBERS];
	size_t lengths[3 + 2 * PAGE_MEMBERS];
	int count;
	char addresses[PAGE_MEMBERS][ADDRESS_TEXT_BYTES];
	char scores[PAGE_MEMBERS][SCORE_TEXT_BYTES];
};

static void add_word(struct page *page, struct span word)
{
	page->words[page->count] = word.data;
	page->lengths[page->count++] = word.length;
}

/* Returns the number of members. */
static unsigned fill_page(struct mirror *mirror, struct page *page)
{
	const struct entry *entry;
	unsigned members = 0;

	page->count = 0;
	add_word(page, span_of(mirror->origin == ORIGIN_BAN ? "ZADD" : "SADD"));
	add_word(page, span_of(mirror->key));
	if (mirror->origin == ORIGIN_BAN)
		add_word(page, SPAN("GT"));
	mirror->restore.next_slot = mirror->restore.slot;
	while (members < PAGE_MEMBERS &&
	       (entry = list_next(mirror->list, &mirror->restore.next_slot))) {
		if (!entry_has(entry, mirror->origin))
			continue;
		if (mirror->origin == ORIGIN_BAN)
			add_word(page, score_text(entry->banned_until_ms, page->scores[members]));
		add_word(page,
			 mirror_member_of(mirror, entry_key(entry), page->addresses[members]));
		members++;
	}
	return members;
}

static void on_page_written(redisAsyncContext *context, void *answer, void *owner)
{
	const redisReply *reply = answer;
	struct mirror *mirror = owner;

	if (!connection_heard(context, reply))
		return;
	mirror->restore.forbidden = reply_is_error(reply, "NOPERM");
	if (reply->type == REDIS_REPLY_INTEGER) {
		mirror->restore.slot = mirror->restore.next_slot;
		mirror->restore.problem[0] = '\0';
		mirror->last_page_ms = monotonic_ms();
	} else {
		mirror_note_problem(mirror, mirror->restore.problem, "restore", reply);
	}
	if (mirror->restore.due)
		timer_start(mirror->restore.timer, mirror->restore.problem[0] ? RETRY_MS : 0);
}

static void write_page(struct mirror *mirror)
{
	struct page page;

	if (fill_page(mirror, &page)) {
		redisAsyncCommandArgv(connection_for_key(mirror->connection), on_page_written,
				      mirror, page.count, page.words, page.lengths);
		return;
	}
	restore_end(mirror);
	mirror_refresh(mirror);
	mirror->progressed(mirror->context);
}
TIMER_CALLBACK(on_timer, write_page)

void restore_begin(struct mirror *mirror)
{
	mirror->restore = (struct restore){.due = true, .timer = mirror->restore.timer};
	timer_start(mirror->restore.timer, 0);
}

void restore_end(struct mirror *mirror)
{
	mirror->restore.due = false;
	mirror->restore.problem[0] = '\0';
	evtimer_del(mirror->restore.timer);
}

void restore_init(struct mirror *mirror, struct event_base *loop)
{
	mirror->restore.timer = must_have(evtimer_new(loop, on_timer, mirror));
}
