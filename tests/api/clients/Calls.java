import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.file.Path;

/** Makes the calls in its arguments (method, URL, file with the body), and prints each answer and status. */
public class Calls {
    public static void main(String[] calls) throws Exception {
        HttpClient client = HttpClient.newHttpClient();
        for (int i = 0; i < calls.length; i += 3) {
            HttpRequest.BodyPublisher body = HttpRequest.BodyPublishers.ofFile(Path.of(calls[i + 2]));
            HttpRequest request = HttpRequest.newBuilder(URI.create(calls[i + 1])).method(calls[i], body).build();
            HttpResponse<String> response = client.send(request, HttpResponse.BodyHandlers.ofString());
            System.out.println(response.body() + "\t" + response.statusCode());
        }
    }
}
