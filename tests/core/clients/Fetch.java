import java.net.InetSocketAddress;
import java.net.ProxySelector;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse.BodyHandlers;
import java.util.Arrays;

/**
 * Usage: java Fetch.java PROXY URL...
 * Fetches the URLs at once through the proxy, and prints each body on a line.
 */
public class Fetch {
    public static void main(String[] arguments) {
        var proxy = URI.create(arguments[0]);
        var address = new InetSocketAddress(proxy.getHost(), proxy.getPort());
        var client = HttpClient.newBuilder().proxy(ProxySelector.of(address)).build();
        var responses = Arrays.stream(arguments)
                            .skip(1)
                            .map(url -> HttpRequest.newBuilder(URI.create(url)).build())
                            .map(request -> client.sendAsync(request, BodyHandlers.ofString()))
                            .toList();
        responses.forEach(response -> System.out.println(response.join().body()));
    }
}
