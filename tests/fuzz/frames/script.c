#include "fuzz/frames/script.h"

#define HOST "HTTP/1.1\r\nHost: a\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define UPGRADE "Connection: upgrade\r\nUpgrade: websocket\r\n\r\n"

static const char *const phrases[] = {
	"GET /buy/1 " HOST "\r\n",
	"GET /buy/gone " HOST "\r\n",
	"HEAD /once/1 " HOST "Cookie: uid=1\r\nConnection: close\r\n\r\n",
	"GET /rush HTTP/1.0\r\nConnection: keep-alive\r\n\r\n",
	"POST /buy/1 " HOST "Content-Length: 70000\r\n\r\n",
	"POST /buy/gone " HOST "Expect: 100-continue\r\nContent-Length: 9\r\n\r\n",
	"POST /buy/1 " HOST CHUNKED,
	"POST /order " HOST "Content-Type: application/x-www-form-urlencoded\r\n" CHUNKED,
	"POST /order " HOST "Content-Type: application/json\r\nContent-Length: 9\r\n\r\n",
	"GET /chat " HOST UPGRADE,
	"GET /buy/1 " HOST "Cookie: ",
	"PROXY TCP4 198.18.9.9 198.18.0.1 1 80\r\n",
	"{\"sku\":1}",
	"6\r\nsku=1&\r\n",
	"ffff\r\n",
	"0\r\nA: b\r\n\r\n",
	"\r\n\r\n",
	"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok",
	"HTTP/1.1 200 OK\r\nContent-Length: 70000\r\n\r\n",
	"HTTP/1.1 200 OK\r\n" CHUNKED,
	"HTTP/1.0 200 OK\r\n\r\n",
	"HTTP/1.1 103 Hints\r\n\r\n",
	"HTTP/1.1 101 Switching\r\n" UPGRADE,
	"POST /order " HOST "Content-Type: application/json\r\nContent-Length: 9000\r\n\r\n",
	"POST /buy/1 " HOST "Expect: 100-continue\r\nContent-Length: 9\r\n\r\n",
	"0\r\nA",
	"GET /page/1 " HOST "\r\n",
	"GET /page/1 " HOST "Origin: https://a\r\nLang: b\r\nIf-None-Match: \"1\"\r\n\r\n",
	"HEAD /page/1 HTTP/1.0\r\nHost: a\r\nForwarded: host=b\r\n\r\n",
	"HTTP/1.1 200 OK\r\nVary: Lang\r\nETag: \"1\"\r\nContent-Length: 2\r\n\r\nok",
	"HTTP/1.1 500 Oops\r\nContent-Length: 2\r\n\r\nno",
	"HTTP/1.1 200 OK\r\nCache-Control: private\r\n" CHUNKED,
	"OPTIONS /order " HOST "Origin: https://a\r\nAccess-Control-Request-Method: POST\r\n\r\n",
	"GET /cart?a=%20 " HOST "Origin: https://a\r\n\r\n",
	"GET /secure?a " HOST "\r\n",
};

static struct span script;

void script_begin(struct span input)
{
	script = input;
}

bool script_has_ended(void)
{
	return script.length == 0;
}

unsigned draw(void)
{
	if (script.length == 0)
		return 0;
	script = span_after(script, 1);
	return (uint8_t)script.data[-1];
}

struct span draw_bytes(void)
{
	size_t wanted = draw();
	struct span bytes = {script.data, MIN(wanted, script.length)};

	script = span_after(script, bytes.length);
	return bytes;
}

struct span draw_phrase(void)
{
	return span_of(phrases[draw() % ARRAY_LENGTH(phrases)]);
}

uint32_t draw_distance(void)
{
	static const uint32_t units[] = {0, 1, 1, 16, 536, 1460, 65536, 1 << 24};
	uint32_t unit = units[draw() % ARRAY_LENGTH(units)];

	return unit * (uint32_t)(int8_t)draw();
}
