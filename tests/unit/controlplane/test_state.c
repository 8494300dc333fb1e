/* Saved lists: the format, and what is done with files and disks that cannot be used. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "controlplane/config/syntax.h"
#include "controlplane/state/state.h"
#include "unit/unit.h"

#define FLAGS "sold_out.state"
#define YEAR_2100_MS INT64_C(4102444800000)

/* One control plane's life, over a directory that lasts for the test. */
static struct {
	char path[32];
	int directory;
	struct event_base *loop;
	struct list lists[LIST_COUNT];
	struct saved_state state;
} box;

static struct list *const blacklist = &box.lists[LIST_BLACKLIST];
static struct list *const flags = &box.lists[LIST_SOLD_OUT];

static void start(void)
{
	box.loop = event_base_new();
	for (enum list_id list = 0; list < LIST_COUNT; list++)
		list_init(&box.lists[list], list, &(struct table_sizes){0});
	state_start(&box.state, box.loop, box.directory, box.path, box.lists, NULL);
}

/* As by kill -9: nothing more is saved. */
static void crash(void)
{
	for (enum list_id list = 0; list < LIST_COUNT; list++) {
		if (box.state.savers[list].timer)
			event_free(box.state.savers[list].timer);
		list_release(&box.lists[list]);
	}
	event_base_free(box.loop);
}

static void restart(void)
{
	state_finish(&box.state);
	crash();
	start();
}

static int set_up(void **unused)
{
	(void)unused;
	snprintf(box.path, sizeof(box.path), "/tmp/rushgate-state-XXXXXX");
	box.directory = open(must_have(mkdtemp(box.path)), O_RDONLY | O_DIRECTORY);
	start();
	return 0;
}

/* Fails if a draft or any other unexpected file is left. */
static int tear_down(void **unused)
{
	static const char *const names[] = {FLAGS, FLAGS ".damaged-1", FLAGS ".damaged-2",
					    "blacklist.state"};

	(void)unused;
	crash();
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		unlinkat(box.directory, names[i], 0);
	close(box.directory);
	return rmdir(box.path);
}

static void await_saved(const struct list *list)
{
	int64_t deadline_ms = monotonic_ms() + 20000;

	while (box.state.savers[list->id].saved_revision != list->revision) {
		assert_true(monotonic_ms() < deadline_ms);
		event_base_loop(box.loop, EVLOOP_ONCE);
	}
}

/* Lasts until the next call. */
static struct span key(const char *address)
{
	static struct prefix prefix;

	assert_true(list_entry_parse(span_of(address), &prefix));
	return prefix_key(&prefix);
}

static struct state_image contents(int directory, const char *name)
{
	struct state_image image = {0};

	assert_int_equal(state_file_read(directory, name, &image), 0);
	return image;
}

static void assert_holds(const char *name, const struct state_image *expected)
{
	struct state_image image = contents(box.directory, name);

	assert_int_equal(image.length, expected->length);
	assert_memory_equal(image.bytes, expected->bytes, image.length);
	state_image_free(&image);
}

static void assert_warns(const char *text)
{
	json_t *warnings = json_array();

	state_add_warnings(&box.state, warnings);
	assert_int_equal(json_array_size(warnings), 1);
	assert_non_null(strstr(json_string_value(json_array_get(warnings, 0)), text));
	json_decref(warnings);
}

static struct state_image sealed(struct span bytes)
{
	struct state_image image = {must_have(malloc(4096)), bytes.length, 4096};

	memcpy(image.bytes, bytes.data, bytes.length);
	state_image_seal(&image);
	return image;
}

static void describe(void *stream, const struct change *change, bool is_unwritten)
{
	static const char *const verbs[] = {"add", "ban", "remove"};
	struct prefix prefix = key_prefix(change_key(change));
	char text[ADDRESS_TEXT_BYTES];
	struct span name = change->list == LIST_SOLD_OUT ? change_key(change)
							 : span_of(prefix_format(&prefix, text));

	fprintf(stream, "%s%s %.*s %lld;", is_unwritten ? "to " : "", verbs[change->kind],
		(int)name.length, name.data, (long long)change->until_ms);
}

static void assert_reads(const struct state_image *image, struct list *list,
			 enum state_reading reading, const char *changes)
{
	char text[1024] = "";
	FILE *stream = fmemopen(text, sizeof(text), "w");

	assert_int_equal(state_image_read(image, list, describe, stream), reading);
	fclose(stream);
	assert_string_equal(text, changes);
}

static void the_samples_of_version_1_open(void **unused)
{
	struct state_image addresses = contents(AT_FDCWD, SAMPLES "/blacklist.state");
	struct state_image items = contents(AT_FDCWD, SAMPLES "/" FLAGS);

	(void)unused;
	assert_reads(&addresses, blacklist, STATE_SOUND,
		     "add 198.19.0.1 0;add 198.19.7.0/24 0;add 2001:db8:1::/48 0;"
		     "ban 198.19.8.1 4102444800000;to remove 198.19.0.2 0;to add 198.19.0.3 0;"
		     "to ban 2001:db8::9 4102444800000;");
	assert_reads(&items, flags, STATE_SOUND, "add 42 0;to add 手机 0;to remove 7 0;");
	assert_string_equal(flags->memo, "0123456789abcdef0123456789abcdef01234567");
	assert_reads(&items, blacklist, STATE_DAMAGED, "");
	state_image_free(&addresses);
	state_image_free(&items);
}

static void any_cut_or_flipped_bit_is_damage_and_restores_nothing(void **unused)
{
	struct state_image image = contents(AT_FDCWD, SAMPLES "/blacklist.state");

	(void)unused;
	for (size_t bit = 0; bit < 8 * image.length; bit++) {
		image.bytes[bit / 8] ^= 1u << bit % 8;
		assert_reads(&image, blacklist, STATE_DAMAGED, "");
		image.bytes[bit / 8] ^= 1u << bit % 8;
	}
	while (image.length-- > 0)
		assert_reads(&image, blacklist, STATE_DAMAGED, "");
	state_image_free(&image);
}

static void a_right_checksum_does_not_excuse_a_wrong_record(void **unused)
{
#define HEAD "RUSHGATE\0\0\0\1\1\0\11blacklist\3\0\5\306\23\0\1\40"
	const struct span wrong[] = {
		SPAN(HEAD "\3\0"),                  /* half a length */
		SPAN(HEAD "\3\0\6\306\23\0\1\40"),  /* longer than the file */
		SPAN(HEAD "\3\0\0"),                /* no key */
		SPAN(HEAD "\3\0\5\306\23\0\1\30"),  /* host bits */
		SPAN(HEAD "\3\0\5\306\23\0\1\240"), /* a /160 */
		SPAN(HEAD "\4\0\5\306\23\0\1\40"),  /* a ban without its end */
	};

	(void)unused;
	for (size_t i = 0; i < ARRAY_LENGTH(wrong); i++) {
		struct state_image image = sealed(wrong[i]);

		assert_reads(&image, blacklist, STATE_DAMAGED, "");
		state_image_free(&image);
	}

	struct state_image unknown_type = sealed(SPAN(HEAD "\377\0\2hi"));
	assert_reads(&unknown_type, blacklist, STATE_SOUND, "add 198.19.0.1 0;");
	state_image_free(&unknown_type);
}

static void changes_are_saved_unasked_and_the_configuration_s_entries_are_not(void **unused)
{
	char longest[POLICY_MAX_ITEM_BYTES] = "\xff\n";

	(void)unused;
	list_add(flags, (struct span){longest, sizeof(longest)}, ORIGIN_SET);
	list_add(blacklist, key("::/0"), ORIGIN_SET);
	list_add(blacklist, key("0.0.0.0/0"), ORIGIN_SET);
	list_ban(blacklist, key("0.0.0.0/0"), YEAR_2100_MS);
	list_add(blacklist, key("198.19.0.1"), ORIGIN_FILE);
	list_add(blacklist, key("198.19.0.2"), ORIGIN_CONFIG);
	await_saved(flags);
	await_saved(blacklist);
	crash();
	start();
	assert_true(box.state.was_restored);
	assert_non_null(list_find(flags, (struct span){longest, sizeof(longest)}));
	assert_int_equal(blacklist->count, 2);
	assert_non_null(list_find(blacklist, key("::/0")));
	assert_true(entry_has(list_find(blacklist, key("0.0.0.0/0")), ORIGIN_SET));
	assert_int_equal(list_find(blacklist, key("0.0.0.0/0"))->banned_until_ms, YEAR_2100_MS);
}

static void a_million_entries_are_copied_in_slices_and_may_change_meanwhile(void **unused)
{
	const struct saver *saver = &box.state.savers[LIST_BLACKLIST];
	unsigned turns = 0;

	(void)unused;
	list_add(blacklist, key("2001:db8::1"), ORIGIN_SET);
	for (uint32_t i = 1; i <= 1000000; i++) {
		struct prefix prefix = {address_from_ipv4(i), PREFIX_HOST_LENGTH};

		list_add(blacklist, prefix_key(&prefix), ORIGIN_SET);
	}
	while (saver->phase == SAVER_RESTING)
		event_base_loop(box.loop, EVLOOP_ONCE);
	list_remove(blacklist, key("2001:db8::1"), ORIGIN_SET);
	list_add(blacklist, key("2001:db8::2"), ORIGIN_SET);
	for (; saver->phase == SAVER_COPYING; turns++)
		event_base_loop(box.loop, EVLOOP_ONCE);
	assert_true(turns > 200);
	await_saved(blacklist);
	crash();
	start();
	assert_int_equal(blacklist->count, 1000001);
	assert_null(list_find(blacklist, key("2001:db8::1")));
}

static void each_damaged_file_is_set_aside_under_its_own_name(void **unused)
{
	struct state_image first = sealed(SPAN("<html>")), second = sealed(SPAN("again"));

	(void)unused;
	state_file_replace(box.directory, FLAGS, &first);
	restart();
	assert_warns("set aside as " FLAGS ".damaged-1");
	state_file_replace(box.directory, FLAGS, &second);
	restart();
	list_add(flags, SPAN("1"), ORIGIN_SET);
	restart();
	assert_int_equal(flags->count, 1);
	assert_holds(FLAGS ".damaged-1", &first);
	assert_holds(FLAGS ".damaged-2", &second);
	state_image_free(&first);
	state_image_free(&second);
}

static void a_newer_file_is_left_alone_until_it_is_moved_away(void **unused)
{
	struct state_image newer = sealed(SPAN("RUSHGATE\0\0\0\2 who knows"));

	(void)unused;
	state_file_replace(box.directory, FLAGS, &newer);
	restart();
	list_add(flags, SPAN("1"), ORIGIN_SET);
	state_finish(&box.state);
	assert_warns("newer version");
	assert_holds(FLAGS, &newer);

	unlinkat(box.directory, FLAGS, 0);
	await_saved(flags);
	assert_true(state_is_saved(&box.state));
	state_image_free(&newer);
}

static void a_write_that_fails_halfway_keeps_the_old_file_and_is_retried(void **unused)
{
	struct rlimit usual;

	(void)unused;
	list_add(flags, SPAN("1"), ORIGIN_SET);
	restart();

	struct state_image old = contents(box.directory, FLAGS);
	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &usual);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){20, usual.rlim_max});
	list_add(flags, SPAN("2"), ORIGIN_SET);
	state_finish(&box.state);
	setrlimit(RLIMIT_FSIZE, &usual);
	assert_warns("cannot save");
	assert_holds(FLAGS, &old);
	state_image_free(&old);

	await_saved(flags);
	assert_true(state_is_saved(&box.state));
	restart();
	assert_int_equal(flags->count, 2);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_samples_of_version_1_open),
		TEST(any_cut_or_flipped_bit_is_damage_and_restores_nothing),
		TEST(a_right_checksum_does_not_excuse_a_wrong_record),
		TEST(changes_are_saved_unasked_and_the_configuration_s_entries_are_not),
		TEST(a_million_entries_are_copied_in_slices_and_may_change_meanwhile),
		TEST(each_damaged_file_is_set_aside_under_its_own_name),
		TEST(a_newer_file_is_left_alone_until_it_is_moved_away),
		TEST(a_write_that_fails_halfway_keeps_the_old_file_and_is_retried),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
