import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.JoinWindows;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.StreamJoined;

/**
 * Joins two streams by key within 14 days: Join STATE_DIR BROKER PREDICTIONS ANSWERS.
 * It prints how many halves it has read, and how many right pairs it has made.
 */
public class Join {
  @JsonIgnoreProperties(ignoreUnknown = true)
  public static class Half {
    public String answer;
    public String prediction;
  }

  static final ObjectReader READER = new ObjectMapper().readerFor(Half.class);
  static final AtomicLong halves = new AtomicLong();
  static final AtomicLong pairs = new AtomicLong();

  static String classOf(byte[] json) {
    try {
      Half half = READER.readValue(json);
      halves.incrementAndGet();
      return half.answer == null ? half.prediction : half.answer;
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  static KStream<String, String> read(StreamsBuilder builder, String topic) {
    return builder
        .stream(topic, Consumed.with(Serdes.String(), Serdes.ByteArray()))
        .mapValues(Join::classOf);
  }

  public static void main(String[] arguments) throws InterruptedException {
    StreamsBuilder builder = new StreamsBuilder();
    read(builder, arguments[2])
        .join(
            read(builder, arguments[3]),
            String::equals,
            JoinWindows.ofTimeDifferenceWithNoGrace(Duration.ofDays(14)),
            StreamJoined.with(Serdes.String(), Serdes.String(), Serdes.String()))
        .foreach((id, right) -> pairs.addAndGet(right ? 1 : 0));

    Properties settings = new Properties();
    settings.put("application.id", UUID.randomUUID().toString());
    settings.put("state.dir", arguments[0]);
    settings.put("bootstrap.servers", arguments[1]);
    settings.put("commit.interval.ms", 1000);
    settings.put("consumer.isolation.level", "read_committed");
    new KafkaStreams(builder.build(), settings).start();
    while (true) {
      Thread.sleep(50);
      System.out.println(halves.get() + " " + pairs.get());
    }
  }
}
