import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

/** Posts to each URL with "Expect: 100-continue", and prints the status and body of the reply. */
public class ExpectContinue {
    public static void main(String[] urls) throws Exception {
        for (String url : urls) {
            HttpRequest request = HttpRequest.newBuilder(URI.create(url))
                .expectContinue(true)
                .POST(HttpRequest.BodyPublishers.ofByteArray(new byte[5000]))
                .build();
            HttpResponse<String> reply =
                HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
            System.out.println(reply.statusCode() + " " + reply.body());
        }
    }
}
