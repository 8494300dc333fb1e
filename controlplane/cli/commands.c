/* Every command, with its operand and options. */
#include "controlplane/cli/doctor.h"
#include "controlplane/cli/observing.h"
#include "controlplane/cli/pools.h"
#include "controlplane/cli/replay.h"
#include "controlplane/config/config.h"
#include "controlplane/config/syntax.h"

static void check_address(const char *text)
{
	struct prefix prefix;

	if (strlen(text) > POLICY_MAX_ITEM_BYTES || !list_entry_parse(span_of(text), &prefix))
		MISUSE("\"%s\" is not an address or CIDR; write it like 198.18.0.7 or "
		       "198.18.0.0/24",
		       text);
}

static void check_item(const char *text)
{
	if (!*text || strlen(text) > POLICY_MAX_ITEM_BYTES)
		MISUSE("an item has 1 to %d bytes", POLICY_MAX_ITEM_BYTES);
}

static void check_duration(const char *text)
{
	uint64_t duration_ms;

	if (!duration_parse(text, &duration_ms))
		MISUSE("\"%s\" is not a duration; write it like 30s, 10m, 2h or 1d", text);
}

/* clang-format off */
#define ADDRESS_VALUE {"ADDR|CIDR", .check = check_address}
#define ITEM_VALUE {"ITEM", .check = check_item}
#define DURATION_VALUE {"DURATION", .check = check_duration}
#define AMOUNT_VALUE {"N", .check = check_amount}
#define FILE_VALUE {"FILE", .is_path = true}

#define CONFIG_OPTION {"config", 'c', FILE_VALUE, "the configuration", .required = true}
#define JSON_OPTION {"json", .help = "answer in JSON"}
#define USER_OPTION {"user", 0, {"ID", .check = check_user}, "the user", .required = true}

const struct command_option common_options[] = {
	{"socket", 's', {"SOCKET", .is_path = true},
	 .help = "the control socket; default: " CONFIG_DEFAULT_SOCKET},
	{"help", 'h', .help = "show a command's help, or list the commands"},
	{"version", .help = "show the version"},
	{0},
};

/* Two neighbours share a name when the operand is optional. */
const struct command commands[] = {
	{"run",
	 .help = "serve in the foreground until SIGTERM",
	 .details = "The option -s overrides the configuration's control.socket.",
	 .options = {CONFIG_OPTION},
	 .run = run_gateway},

	{"check",
	 .help = "validate a configuration and the files it names",
	 .options = {CONFIG_OPTION, JSON_OPTION},
	 .run = check_config},

	{"doctor",
	 .help = "check this box against a configuration, and give each remedy",
	 .details = "Changes nothing, and is safe beside a running gateway. Exits 1 if it finds a "
		    "problem; a warning only makes the gateway slower or less sure.",
	 .options = {CONFIG_OPTION, JSON_OPTION},
	 .run = examine_box},

	{"status",
	 .help = "show the gateway's health; exits 0 once it serves",
	 .options = {JSON_OPTION},
	 .run = ask_gateway, REQUEST_STATUS, print_status},

	{"stats",
	 .help = "show requests, servers and drops",
	 .details = "Counts start when the dataplane does.",
	 .options = {JSON_OPTION},
	 .run = ask_gateway, REQUEST_STATS, print_stats},

	{"top",
	 .help = "watch verdicts, pools, lcores, and the busiest clients and items",
	 .details = "On a terminal it redraws until you press q. Otherwise, and with --json, it "
		    "prints one view after one interval, or as many as --count says.",
	 .options = {{"interval", 0, DURATION_VALUE, .help = "time between views; default: 1s"},
		     {"count", 'n', AMOUNT_VALUE, .help = "print this many views, and exit"},
		     JSON_OPTION},
	 .run = show_top},

	{"explain", {"URL", .check = check_url},
	 .help = "show a request's verdict and the rule behind it",
	 .details = "Asks the running judge, spends no token and sends nothing to a backend. Exits "
		    "0 whatever the verdict. The URL may be a bare path, like /buy/42.",
	 .options = {{"from", 0, {"ADDR", .check = check_client},
		      .help = "the client; default: one that no list or limit knows"},
		     {"request", 'X', {"METHOD", .check = check_method},
		      .help = "default: GET, or POST with -d"},
		     {"header", 'H', {"HEADER", .check = check_header},
		      .help = "a header, like 'X-User: 7'", .repeats = true},
		     {"cookie", 'b', {"COOKIES", .check = check_cookies},
		      .help = "cookies, like uid=7", .repeats = true},
		     {"data", 'd', {"BODY", .check = check_body},
		      .help = "the body; a form, unless -H gives a Content-Type", .repeats = true},
		     {"service", 0, {"NAME", .check = check_service},
		      .help = "the service, if the URL leaves a doubt"},
		     {"at", 0, {"TIME", .check = check_moment},
		      .help = "a time to come, like 2027-01-01T10:00+08:00; default: now"},
		     JSON_OPTION},
	 .run = explain_request},

	{"capture", FILE_VALUE,
	 .help = "record live packets as pcapng",
	 .details = "Records both directions until a bound is reached, or Ctrl-C. The file - is "
		    "standard output. A capture holds clients' cookies and bodies.",
	 .options = {{"address", 0, ADDRESS_VALUE, .help = "only packets from or to it"},
		     {"for", 0, DURATION_VALUE, .help = "the longest time; default: 10s"},
		     {"count", 'n', AMOUNT_VALUE, .help = "the most packets; default: 100k"},
		     {"bytes", 0, AMOUNT_VALUE, .help = "the largest file; default: 100M"},
		     JSON_OPTION},
	 .run = capture_frames},

	{"replay", {"PCAP", .is_path = true},
	 .help = "try a configuration on captured traffic, and show the verdicts",
	 .details = "Plays the plain HTTP clients of a pcap or pcapng file through the engine, on "
		    "the capture's clock. It needs no gateway, port, Redis or root, and sends "
		    "nothing. The file - is standard input.",
	 .options = {CONFIG_OPTION,
		     {"server", 0, {"SERVER", .check = check_captured_server},
		      .help = "whose clients to play: [ADDR:]PORT[=SERVICE]", .repeats = true},
		     {"soldout", 0, ITEM_VALUE, .help = "an item that is sold out", .repeats = true},
		     {"stock", 0, {"ITEM=UNITS", .check = check_stock},
		      .help = "an item's stock", .repeats = true},
		     {"orders", 0, {.name = "ROUTE"},
		      .help = "a route that takes stock; default: those with `stock`",
		      .repeats = true},
		     {"state", 0, FILE_VALUE,
		      .help = "lines like `reserved 42 ann` or `at 30s soldout 42`"},
		     {"start", 0, {"TIME", .check = check_start},
		      .help = "as if it began at, say, 2027-01-01T09:59:30+08:00"},
		     {"backend-delay", 0, DURATION_VALUE,
		      .help = "how long servers take to answer; default: no time"},
		     {"memory", 0, {"BYTES", .check = check_amount},
		      .help = "the most to hold of the capture; default: 1000M"},
		     JSON_OPTION},
	 .run = replay_capture_file},

	{"block", ADDRESS_VALUE,
	 .help = "blacklist an address, for good or for a time",
	 .details = "The block is in force when the command returns, and is also written to Redis. "
		    "Of blocks that overlap, the last to end counts.",
	 .options = {{"for", 0, DURATION_VALUE, .help = "end it after 30s, 10m, 2h or the like"},
		     JSON_OPTION},
	 .run = ask_gateway, REQUEST_BLOCK, print_change},

	{"block",
	 .help = "blacklist a user, from any address",
	 .options = {USER_OPTION,
		     {"for", 0, DURATION_VALUE, .help = "end it after 30s, 10m, 2h or the like"},
		     JSON_OPTION},
	 .run = ask_about_user, REQUEST_BLOCK_USER, print_change},

	{"unblock", ADDRESS_VALUE,
	 .help = "undo a block or a ban",
	 .details = "Entries inside a CIDR stay. Exits 1 if the configuration, a list file or a "
		    "wider CIDR still blocks the address.",
	 .options = {JSON_OPTION},
	 .run = ask_gateway, REQUEST_UNBLOCK, print_change},

	{"unblock",
	 .help = "undo a user's block or ban",
	 .options = {USER_OPTION, JSON_OPTION},
	 .run = ask_about_user, REQUEST_UNBLOCK_USER, print_change},

	{"blocked",
	 .help = "list the blacklist and the blocked users",
	 .options = {JSON_OPTION},
	 .run = ask_gateway, REQUEST_LIST_BLOCKED, print_block, "blocked", "users"},

	{"soldout",
	 .help = "list the sold-out items",
	 .options = {JSON_OPTION},
	 .run = ask_gateway, REQUEST_LIST_SOLD_OUT, print_item, "sold_out"},

	{"soldout", ITEM_VALUE,
	 .help = "mark an item as sold out",
	 .details = "The mark is in force when the command returns, and is also written to Redis. "
		    "Put -- before an item that starts with a dash.",
	 .options = {JSON_OPTION},
	 .run = ask_gateway, REQUEST_SELL_OUT, print_change},

	{"stock",
	 .help = "list the stock that has been read from Redis",
	 .options = {JSON_OPTION},
	 .run = ask_gateway, REQUEST_LIST_STOCK, print_stock, "stock"},

	{"restock", ITEM_VALUE,
	 .help = "put an item on sale again",
	 .options = {JSON_OPTION},
	 .run = ask_gateway, REQUEST_RESTOCK, print_change},

	{"reload",
	 .help = "read the configuration and its list files again",
	 .details = "The change is in force when the command returns, with no dropped connection "
		    "and no refilled bucket. A bad file, or a setting that needs a restart, is "
		    "named and changes nothing. SIGHUP does the same.",
	 .options = {JSON_OPTION},
	 .run = ask_gateway, REQUEST_RELOAD, print_change},

	{"drain", {"SERVER", .check = check_server},
	 .help = "give a server no new requests",
	 .details = "Requests in flight finish. It holds in every pool of this box until undrain, "
		    "across restarts. An address without a port names all of its servers.",
	 .options = {JSON_OPTION},
	 .run = ask_gateway, REQUEST_DRAIN, print_change},

	{"undrain", {"SERVER", .check = check_server},
	 .help = "undo drain",
	 .options = {JSON_OPTION},
	 .run = ask_gateway, REQUEST_UNDRAIN, print_change},

	{"shed", {"ROUTE", .check = check_route}, {"SHARE", .check = check_share},
	 .help = "refuse a share of a route's requests, like 50%",
	 .details = "They get the verdict overloaded, and spend nothing. It holds on this box, "
		    "across restarts. Write SERVICE/ROUTE for one service's route alone.",
	 .options = {{"for", 0, DURATION_VALUE, .help = "end it after 30s, 10m, 2h or the like"},
		     JSON_OPTION},
	 .run = shed_route, REQUEST_SHED, print_change},

	{"unshed", {"ROUTE", .check = check_route},
	 .help = "undo shed",
	 .options = {JSON_OPTION},
	 .run = ask_gateway, REQUEST_UNSHED, print_change},

	{"leave",
	 .help = "fail /healthz while still serving, for maintenance",
	 .details = "Whatever follows /healthz then takes the traffic elsewhere. It lasts until "
		    "join, across restarts.",
	 .options = {JSON_OPTION},
	 .run = ask_gateway, REQUEST_LEAVE, print_change},

	{"join",
	 .help = "undo leave",
	 .options = {JSON_OPTION},
	 .run = ask_gateway, REQUEST_JOIN, print_change},

	{"manual",
	 .help = "print the man page, as roff",
	 .run = print_manual},

	{"completion",
	 .help = "print the completion script for bash",
	 .details = "To use it in this shell: source <(rushgate completion)",
	 .run = print_completion},

	{0},
};
/* clang-format on */
