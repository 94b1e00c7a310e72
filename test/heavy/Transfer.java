// Transfer MODE PORT FILE: a download into the file, or for transferTo an upload of it.
import java.net.*;
import java.nio.ByteBuffer;
import java.nio.channels.*;
import java.nio.file.*;

public class Transfer {
    public static void main(String[] arguments) throws Exception {
        var server = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[1]));
        var path = Path.of(arguments[2]);
        switch (arguments[0]) {
            case "blocking" -> blocking(server, path);
            case "selector" -> selector(server, path);
            default -> transferTo(server, path);
        }
    }

    static void blocking(SocketAddress server, Path path) throws Exception {
        try (var socket = new Socket()) {
            socket.connect(server);
            socket.setSoTimeout(10_000);
            Files.copy(socket.getInputStream(), path);
        }
    }

    static void selector(SocketAddress server, Path path) throws Exception {
        try (var socket = SocketChannel.open(server);
             var selector = Selector.open();
             var file = Files.newOutputStream(path)) {
            socket.configureBlocking(false).register(selector, SelectionKey.OP_READ);
            var buffer = ByteBuffer.allocate(1 << 16);
            while (selector.select(key -> {}) > 0 && socket.read(buffer.clear()) >= 0)
                file.write(buffer.array(), 0, buffer.position());
        }
    }

    static void transferTo(SocketAddress server, Path path) throws Exception {
        try (var socket = SocketChannel.open(server); var file = FileChannel.open(path)) {
            for (long done = 0; done < file.size();)
                done += file.transferTo(done, file.size() - done, socket);
        }
    }
}
