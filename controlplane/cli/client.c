/* Sends one request to a running gateway, and prints the answer as it comes. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "controlplane/cli/cli.h"
#include "controlplane/config/config.h"
#include "controlplane/sockets.h"
#include "controlplane/text.h"

#define ANSWER_TIMEOUT_S 10
#define RELOAD_TIMEOUT_S 120 /* it may replace millions of list entries */

static json_t *explain_no_connection(const char *path)
{
	if (errno == ENOENT || errno == ECONNREFUSED)
		return text_json_format(
			"no gateway is running on %s; start one with `rushgate run`, "
			"or name its socket with -s",
			path);
	return text_json_format("cannot connect to %s: %m%s", path,
				errno == EACCES ? "; run as its owner or in its group" : "");
}

static const char *socket_of(const struct invocation *invocation)
{
	return invocation->socket_path ? invocation->socket_path : CONFIG_DEFAULT_SOCKET;
}

static FILE *send_request(const char *path, const struct request *request, struct span body)
{
	struct timeval timeout = {.tv_sec = request->kind == REQUEST_RELOAD ? RELOAD_TIMEOUT_S
									    : ANSWER_TIMEOUT_S};
	int descriptor = socket_connect(path, 0);

	if (descriptor < 0)
		return NULL;
	setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(descriptor, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	send(descriptor, request, sizeof(*request), MSG_NOSIGNAL); /* a failure shows on reading */
	send(descriptor, body.data, body.length, MSG_NOSIGNAL);
	return fdopen(descriptor, "r");
}

static void print_row(const struct invocation *invocation, json_t *row, size_t index,
		      bool follows_row)
{
	if (!invocation->json) {
		if (!json_is_null(row))
			invocation->command->print(row);
		return;
	}
	if (index == 0)
		printf("{\"%s\": [", invocation->command->rows_name);
	if (json_is_null(row)) {
		printf("\n], \"%s\": [", invocation->command->later_rows_name);
		return;
	}
	fputs(follows_row ? ",\n  " : "\n  ", stdout);
	json_dumpf(row, stdout, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
}

static void end_rows(const struct invocation *invocation, const json_t *result, size_t count)
{
	bool complete = json_is_true(json_object_get(result, "complete"));

	if (!complete)
		log_warning("Redis has not been read yet, so the list may lack entries");
	if (!invocation->json)
		return;
	if (count == 0)
		printf("{\"%s\": [", invocation->command->rows_name);
	printf("%s], \"complete\": %s}\n", count ? "\n" : "", complete ? "true" : "false");
}

/* Returns the line that follows the rows, or one made up to say why there is none. */
static json_t *read_answer(const struct invocation *invocation, FILE *stream, size_t *row_count)
{
	char *text = NULL;
	size_t capacity = 0;
	json_t *line = NULL, *row;
	bool follows_row = false;

	while (getline(&text, &capacity, stream) > 0 &&
	       (line = json_loads(text, JSON_ALLOW_NUL, NULL)) &&
	       (row = json_object_get(line, "row"))) {
		print_row(invocation, row, (*row_count)++, follows_row);
		follows_row = !json_is_null(row);
		json_decref(line);
		line = NULL;
	}
	free(text);
	if (line)
		return line;
	return json_pack(
		"{ss}", "error",
		ferror(stream) && errno == EAGAIN
			? "the gateway does not answer, and may still act on this; see its log"
			: "the gateway hung up before it answered; see its log, and try again");
}

int ask_gateway(const struct invocation *invocation)
{
	return ask_gateway_with(invocation, SPAN(""));
}

int ask_gateway_with(const struct invocation *invocation, struct span body)
{
	const char *path = socket_of(invocation);
	struct request request = {REQUEST_MAGIC, invocation->command->request,
				  invocation->duration_ms,
				  .argument_length = (uint8_t)strlen(invocation->operand),
				  .body_length = body.length};

	span_put(request.argument, span_of(invocation->operand));

	FILE *stream = send_request(path, &request, body);
	size_t row_count = 0;
	json_t *answer = stream ? read_answer(invocation, stream, &row_count)
				: json_pack("{so}", "error", explain_no_connection(path));
	json_t *result = json_object_get(answer, "result");
	json_t *error = json_object_get(answer, "error");
	int status = result && !error ? EXIT_SUCCESS : EXIT_FAILURE;

	if (result && invocation->command->rows_name)
		end_rows(invocation, result, row_count);
	else if (invocation->json && row_count == 0)
		print_json(result ? result : answer);
	else if (result)
		invocation->command->print(result);
	if (error)
		print_error(error);
	json_decref(answer);
	if (stream)
		fclose(stream);
	return status;
}

json_t *gateway_result(const struct invocation *invocation, enum request_kind kind,
		       struct span body, json_t **error)
{
	struct request request = {REQUEST_MAGIC, kind, .body_length = body.length};
	const char *path = socket_of(invocation);
	FILE *stream = send_request(path, &request, body);
	json_t *answer = stream ? read_answer(invocation, stream, &(size_t){0})
				: json_pack("{so}", "error", explain_no_connection(path));

	*error = json_incref(json_object_get(answer, "error"));

	json_t *result = *error ? NULL : json_incref(json_object_get(answer, "result"));
	json_decref(answer);
	if (stream)
		fclose(stream);
	return result;
}

int print_failure(const struct invocation *invocation, json_t *error)
{
	json_t *report = json_pack("{so}", "error", error);

	if (invocation->json)
		print_json(report);
	print_error(error);
	json_decref(report);
	return EXIT_FAILURE;
}
