// Usage: java Fetch.java URL...  Fetches the URLs at once, and prints each body.
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse.BodyHandlers;
import java.util.stream.Stream;

public class Fetch {
    public static void main(String[] urls) {
        var client = HttpClient.newHttpClient();
        var answers = Stream.of(urls)
            .map(url -> HttpRequest.newBuilder(URI.create(url)).build())
            .map(request -> client.sendAsync(request, BodyHandlers.ofString()))
            .toList();
        answers.forEach(answer -> System.out.println(answer.join().body()));
    }
}
