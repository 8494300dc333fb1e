#include "controlplane/state/saver.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/log.h"

#define LOOK_MS 50
#define LOOK_AT_THREAD_MS 1
#define SAVE_PERIOD_MS 400
#define ENTRIES_PER_MS_OF_REST 200
#define RETRY_MS 1000
#define SLOTS_PER_TURN 4096
#define WRITER_NICENESS 5

static void restore(void *context, const struct change *change, bool is_unwritten)
{
	struct saver *saver = context;

	change_apply(change, saver->list);
	if (is_unwritten && saver->redis)
		redis_sync_write(saver->redis, change);
	else if (is_unwritten)
		change_keep_for_redis(change, saver->list);
}

static void keep_file(struct saver *saver, const char *cause, const char *remedy)
{
	saver->must_keep_file = true;
	snprintf(saver->problem, sizeof(saver->problem),
		 "%.200s/%s %s, so the list is neither restored nor saved; %s, or move the file "
		 "away",
		 saver->directory_path, saver->name, cause, remedy);
	log_warning("%s", saver->problem);
}

static void set_aside(struct saver *saver)
{
	char aside[NAME_MAX];

	if (state_file_set_aside(saver->directory, saver->name, aside) != 0) {
		keep_file(saver, "is damaged and cannot be renamed", "make its directory writable");
		return;
	}
	snprintf(
		saver->damage, sizeof(saver->damage),
		"%.200s/%s is damaged, and was set aside as %.64s; repeat any changes to that list "
		"that Redis does not have",
		saver->directory_path, saver->name, aside);
	log_warning("%s", saver->damage);
}

static bool load(struct saver *saver)
{
	struct state_image image = {0};
	int error = state_file_read(saver->directory, saver->name, &image);
	enum state_reading reading =
		error ? STATE_DAMAGED : state_image_read(&image, saver->list, restore, saver);
	char cause[128];

	state_image_free(&image);
	if (error == ENOENT)
		return false;
	if (error) {
		snprintf(cause, sizeof(cause), "cannot be read (%s)", strerror(error));
		keep_file(saver, cause, "mend that and restart");
	} else if (reading == STATE_NEWER) {
		keep_file(saver, "is from a newer version of Rushgate", "run that version");
	} else if (reading == STATE_DAMAGED) {
		set_aside(saver);
	}
	return reading == STATE_SOUND;
}

static void copy_entry(struct saver *saver, const struct entry *entry, unsigned origins,
		       bool is_unwritten)
{
	enum list_id list = saver->list->id;

	if (entry->origins & origins & 1u << ORIGIN_SET)
		state_image_add(&saver->image, list, list == LIST_STOCK ? CHANGE_UNITS : CHANGE_ADD,
				entry_key(entry), entry->units, is_unwritten);
	if (entry->origins & origins & 1u << ORIGIN_BAN)
		state_image_add(&saver->image, list, CHANGE_BAN, entry_key(entry),
				entry->banned_until_ms, is_unwritten);
}

/* See change_keep_for_redis. Only a removal, or a block and a ban together, pins both origins. */
static void copy_without_redis(struct saver *saver, const struct entry *entry)
{
	unsigned owed = saver->list->memo[0] ? 0 : UINT8_MAX;

	for (enum origin origin = 0; origin < MIRRORED_ORIGINS; origin++)
		owed |= (unsigned)(entry->pins[origin] > 0) << origin;
	if (entry->pins[ORIGIN_SET] && entry->pins[ORIGIN_BAN])
		state_image_add(&saver->image, saver->list->id, CHANGE_REMOVE, entry_key(entry), 0,
				true);
	copy_entry(saver, entry, ~owed, false);
	copy_entry(saver, entry, owed, true);
}

#define WAS_REMOVED (1u << MIRRORED_ORIGINS)

static void note_unwritten(void *keys, const struct change *change, enum origin origin)
{
	table_obtain(keys, change_key(change))->origins |=
		change->kind == CHANGE_REMOVE ? UINT8_MAX : 1u << origin;
}

/* The outcome for each key, not its history: Redis may have confirmed any part of that. */
static void copy_unwritten(struct saver *saver)
{
	struct table keys;

	table_init(&keys, POLICY_MAX_ITEM_BYTES, 0);
	redis_sync_visit_pending(saver->redis, saver->list->id, note_unwritten, &keys);
	for (uint32_t slot = 0; slot < keys.slot_count; slot++) {
		const struct entry *note = table_at(&keys, slot);
		const struct entry *entry = list_find(saver->list, entry_key(note));

		if (note->origins & WAS_REMOVED)
			state_image_add(&saver->image, saver->list->id, CHANGE_REMOVE,
					entry_key(note), 0, true);
		if (entry)
			copy_entry(saver, entry, note->origins, true);
	}
	table_release(&keys);
}

static void *write_file(void *context)
{
	struct saver *saver = context;

	saver->must_keep_file =
		saver->must_keep_file &&
		(faccessat(saver->directory, saver->name, F_OK, 0) == 0 || errno != ENOENT);
	setpriority(PRIO_PROCESS, gettid(), WRITER_NICENESS);
	state_image_seal(&saver->image);
	saver->error = saver->must_keep_file
			       ? EEXIST
			       : state_file_replace(saver->directory, saver->name, &saver->image);
	state_image_free(&saver->image);
	saver->is_written = true;
	return NULL;
}

static void end_save(struct saver *saver, int error)
{
	bool is_news = !saver->problem[0];

	saver->phase = SAVER_RESTING;
	if (!error) {
		if (saver->problem[0])
			log_info("%s/%s is saved again", saver->directory_path, saver->name);
		saver->problem[0] = '\0';
		saver->saved_revision = saver->copied_revision;
		return;
	}
	saver->rests_until_ms = monotonic_ms() + RETRY_MS;
	if (saver->must_keep_file)
		return;
	snprintf(saver->problem, sizeof(saver->problem),
		 "cannot save %.200s/%s: %s; a restart would lose changes that Redis does not "
		 "have; %s",
		 saver->directory_path, saver->name, strerror(error),
		 error == ENOENT
			 ? "control.state_dir was deleted, and only a restart makes it again"
			 : "give control.state_dir room, and let the control plane's user write "
			   "there");
	if (is_news)
		log_warning("%s", saver->problem);
}

static void begin_copy(struct saver *saver)
{
	saver->phase = SAVER_COPYING;
	saver->slot = 0;
	saver->copied_revision = saver->list->revision;
	saver->rests_until_ms = monotonic_ms() + SAVE_PERIOD_MS;
	/* Redis has these too, and may change a long one all the time. */
	if (list_is_per_item(saver->list->id))
		saver->rests_until_ms += (int64_t)saver->list->count / ENTRIES_PER_MS_OF_REST;
	state_image_begin(&saver->image, saver->list);
}

/* What changes between slices raises the revision, so the next save has it. */
static void copy_slice(struct saver *saver)
{
	const struct table *table = &saver->list->table;
	uint32_t end = MIN(table->slot_count, saver->slot + SLOTS_PER_TURN);

	for (; saver->slot < end; saver->slot++) {
		if (saver->redis)
			copy_entry(saver, table_at(table, saver->slot), UINT8_MAX, false);
		else
			copy_without_redis(saver, table_at(table, saver->slot));
	}
	if (saver->slot < table->slot_count)
		return;
	if (saver->redis)
		copy_unwritten(saver);
	saver->phase = SAVER_WRITING;
	saver->is_written = false;

	int error = pthread_create(&saver->thread, NULL, write_file, saver);
	if (error) {
		state_image_free(&saver->image);
		end_save(saver, error);
	}
}

static void await_thread(struct saver *saver)
{
	pthread_join(saver->thread, NULL);
	end_save(saver, saver->error);
}

static bool is_due(const struct saver *saver)
{
	if (saver->problem[0])
		return monotonic_ms() >= saver->rests_until_ms;
	return saver->list->revision != saver->saved_revision &&
	       (saver->wanted_revision > saver->saved_revision ||
		monotonic_ms() >= saver->rests_until_ms);
}

static void take_turn(struct saver *saver)
{
	static const int64_t pauses_ms[] = {[SAVER_RESTING] = LOOK_MS,
					    [SAVER_COPYING] = 0,
					    [SAVER_WRITING] = LOOK_AT_THREAD_MS};

	if (saver->phase == SAVER_WRITING && saver->is_written)
		await_thread(saver);
	if (saver->phase == SAVER_RESTING && is_due(saver))
		begin_copy(saver);
	if (saver->phase == SAVER_COPYING)
		copy_slice(saver);
	timer_start(saver->timer, pauses_ms[saver->phase]);
}
TIMER_CALLBACK(on_timer, take_turn)

bool saver_start(struct saver *saver, struct event_base *loop)
{
	snprintf(saver->name, sizeof(saver->name), "%s" STATE_SUFFIX, list_names[saver->list->id]);

	bool is_restored = load(saver);
	saver->saved_revision = saver->list->revision;
	/* Said now, and not at the first change in the middle of a sale. */
	if (faccessat(saver->directory, ".", W_OK, 0) != 0)
		end_save(saver, errno);
	saver->timer = must_have(evtimer_new(loop, on_timer, saver));
	timer_start(saver->timer, LOOK_MS);
	return is_restored;
}

void saver_hurry(struct saver *saver, uint64_t revision)
{
	saver->wanted_revision = MAX(saver->wanted_revision, revision);
	timer_start(saver->timer, 0);
}

static void complete_save(struct saver *saver)
{
	while (saver->phase == SAVER_COPYING)
		copy_slice(saver);
	if (saver->phase == SAVER_WRITING)
		await_thread(saver);
}

void saver_finish(struct saver *saver)
{
	complete_save(saver);
	if (saver->list->revision != saver->saved_revision) {
		begin_copy(saver);
		complete_save(saver);
	}
}
