package localspark;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.net.URI;
import java.nio.channels.SocketChannel;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.Base64;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLSocketFactory;
import javax.net.ssl.TrustManagerFactory;

/** The driver's daemon, as an executor reaches it: over TLS, trusting its certificate and no other. */
final class RemoteDaemon {
  /** A firewall drops packets without a word, and the system would wait for minutes. */
  private static final int CONNECT_TIMEOUT_MS = 20_000;

  final String secret;
  private final URI address;
  private final SSLSocketFactory tls;

  RemoteDaemon(String address, String certificate, String secret) throws GeneralSecurityException, IOException {
    this.address = URI.create("tcp://" + address);
    this.secret = secret;
    KeyStore trusted = KeyStore.getInstance(KeyStore.getDefaultType());
    trusted.load(null, null);
    ByteArrayInputStream encoded = new ByteArrayInputStream(Base64.getDecoder().decode(certificate));
    trusted.setCertificateEntry("daemon", CertificateFactory.getInstance("X.509").generateCertificate(encoded));
    TrustManagerFactory trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
    trust.init(trusted);
    SSLContext context = SSLContext.getInstance("TLS");
    context.init(null, trust.getTrustManagers(), null);
    tls = context.getSocketFactory();
  }

  /** Connects {@code channel}, and gives the encrypted socket over it. */
  Socket connect(SocketChannel channel) throws IOException {
    try {
      channel.socket().connect(new InetSocketAddress(address.getHost(), address.getPort()), CONNECT_TIMEOUT_MS);
      return tls.createSocket(channel.socket(), address.getHost(), address.getPort(), true);
    } catch (IOException failure) {
      channel.close();
      String problem = "cannot reach the driver's lsm-mount at " + address.getAuthority() + " (" + failure + ")";
      throw new DaemonException("unavailable", problem + "; spark.driver_address must be open to the workers");
    }
  }
}
