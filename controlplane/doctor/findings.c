#include "controlplane/doctor/findings.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/checkup.h"
#include "controlplane/text.h"

#define LINE_BYTES 2048

/* Not one inside a quoted command or a parenthesis. */
static const char *find_separator(const char *line, const char *separator)
{
	bool is_quoted = false;
	int depth = 0;

	for (const char *each = line; *each; each++) {
		is_quoted ^= *each == '`';
		depth += (*each == '(') - (*each == ')');
		if (!is_quoted && depth <= 0 && strncmp(each, separator, strlen(separator)) == 0)
			return each;
	}
	return NULL;
}

void findings_add(json_t *findings, const char *subject, const char *level, const char *line,
		  const char *before_remedy)
{
	const char *end = before_remedy ? find_separator(line, before_remedy) : NULL;
	struct span text = {line, end ? (size_t)(end - line) : strlen(line)};

	json_array_append_new(
		findings, json_pack("{ss ss so so*}", "subject", subject, "level", level, "text",
				    text_json(text), "remedy",
				    end ? text_json(span_of(end + strlen(before_remedy))) : NULL));
}

static const char *after(const char *line, const char *start)
{
	return strncmp(line, start, strlen(start)) == 0 ? line + strlen(start) : NULL;
}

/* Leaves in `stray` the last line that is not a check's, such as the dynamic loader's complaint. */
static void read_lines(json_t *findings, const struct examination *examination, FILE *lines,
		       char stray[LINE_BYTES])
{
	const char *separator = examination->before_remedy, *rest;
	char line[LINE_BYTES], subject[32];

	snprintf(subject, sizeof(subject), "%s", examination->subject);
	while (fgets(line, sizeof(line), lines)) {
		line[strcspn(line, "\n")] = '\0';
		if ((rest = after(line, "rushgate: " CHECKUP_SUBJECT)))
			snprintf(subject, sizeof(subject), "%.31s", rest);
		else if ((rest = after(line, "rushgate: " CHECKUP_PASS)))
			findings_add(findings, subject, "ok", rest, NULL);
		else if ((rest = after(line, "rushgate: warning: ")))
			findings_add(findings, subject, "warning", rest, separator);
		else if ((rest = after(line, "rushgate: error: ")))
			findings_add(findings, subject, "problem", rest, separator);
		else
			memcpy(stray, line, sizeof(line));
	}
}

void findings_gather(json_t *findings, const struct examination *examination)
{
	char stray[LINE_BYTES] = "", line[LINE_BYTES + 128];
	int ends[2], status = 0;

	signal(SIGCHLD, SIG_DFL);

	pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
	if (child < 0) {
		log_error("cannot start a process for the checks: %m");
		exit(EXIT_FAILURE);
	}
	if (child == 0) {
		dup2(ends[1], STDERR_FILENO);
		examination->run(examination->context);
		_exit(EXIT_SUCCESS);
	}
	close(ends[1]);

	FILE *lines = fdopen(ends[0], "r");
	read_lines(findings, examination, lines, stray);
	fclose(lines);
	waitpid(child, &status, 0);
	/* One that exits with 1 has said why. */
	if (WIFEXITED(status) && WEXITSTATUS(status) <= EXIT_FAILURE)
		return;
	snprintf(line, sizeof(line), "its checks ended early (%s); install Rushgate again",
		 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : stray);
	findings_add(findings, examination->subject, "problem", line, "; ");
}
