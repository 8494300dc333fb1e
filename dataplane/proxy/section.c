#include "proxy/section.h"

#include "http/body.h"

typedef bool end_finder(struct http_end_finder *finder, struct span piece);

/* True when there are bytes worth parsing. */
static bool gather(struct section_reader *reader, struct section_source source,
		   end_finder *find_end, struct span *bytes)
{
	uint32_t available = MIN(stream_length(source.stream), source.limit);
	bool has_end = false;

	if (!reader->has_tried) {
		*bytes = stream_peek(source.stream, 0);
		reader->has_tried = available > 0;
		return reader->has_tried;
	}
	if (reader->scanned == available)
		return false;

	while (!has_end && reader->scanned < available) {
		struct span piece = stream_peek(source.stream, reader->scanned);

		piece.length = MIN(piece.length, available - reader->scanned);
		has_end = find_end(&reader->finder, piece);
		reader->scanned += piece.length;
	}
	if (!has_end && reader->scanned < source.limit)
		return false;
	*bytes = stream_view(source.stream, reader->scanned, source.scratch);
	return true;
}

static enum http_parse conclude(struct section_reader *reader, enum http_parse result)
{
	if (result != HTTP_INCOMPLETE)
		*reader = (struct section_reader){0};
	return result;
}

enum http_parse section_read_request(struct section_reader *reader, struct section_source source,
				     struct http_request *request)
{
	enum http_parse result = HTTP_INCOMPLETE;
	struct span bytes;

	while (result == HTTP_INCOMPLETE && gather(reader, source, http_find_head_end, &bytes))
		result = http_parse_request(bytes, source.limit, request);
	return conclude(reader, result);
}

enum http_parse section_read_response(struct section_reader *reader, struct section_source source,
				      bool request_was_head, struct http_response *response)
{
	enum http_parse result = HTTP_INCOMPLETE;
	struct span bytes;

	while (result == HTTP_INCOMPLETE && gather(reader, source, http_find_head_end, &bytes))
		result = http_parse_response(bytes, source.limit, request_was_head, response);
	return conclude(reader, result);
}

enum http_parse section_read_trailers(struct section_reader *reader, struct section_source source,
				      struct http_head *trailers)
{
	enum http_parse result = HTTP_INCOMPLETE;
	struct span bytes;

	while (result == HTTP_INCOMPLETE && gather(reader, source, http_find_trailers_end, &bytes))
		result = http_parse_trailers(bytes, source.limit, trailers);
	return conclude(reader, result);
}
