/* The verdict log's thread. A pipe that nobody reads stands for a disk that hangs. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "controlplane/observe/log_writer.h"
#include "unit/unit.h"

static void a_hung_disk_holds_up_nobody_and_the_next_file_gets_what_waited(void **state)
{
	static struct sample batch[SAMPLES_PER_MESSAGE];
	struct log_writer *writer = log_writer_create();
	int disk[2], next = memfd_create("log", 0);
	char text[4096];

	(void)state;
	for (size_t i = 0; i < ARRAY_LENGTH(batch); i++)
		batch[i].weight = 1;
	assert_int_equal(pipe(disk), 0);
	fcntl(disk[1], F_SETPIPE_SZ, sizeof(text));
	log_writer_switch(writer, disk[1], 2000);
	log_writer_add(writer, batch, ARRAY_LENGTH(batch));
	assert_int_equal(read(disk[0], text, 1), 1);
	for (unsigned i = 0; i < LOG_WRITER_MOST_WAITING / SAMPLES_PER_MESSAGE; i++)
		log_writer_add(writer, batch, ARRAY_LENGTH(batch));
	assert_null(log_writer_trouble(writer));
	log_writer_add(writer, batch, 1);
	assert_string_equal(log_writer_trouble(writer), "its disk is too slow");

	log_writer_switch(writer, dup(next), 10);
	while (read(disk[0], text, sizeof(text)) > 0)
		continue;
	log_writer_destroy(writer);
	assert_true(lseek(next, 0, SEEK_END) > 0);
	close(disk[0]);
	close(next);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_hung_disk_holds_up_nobody_and_the_next_file_gets_what_waited),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
