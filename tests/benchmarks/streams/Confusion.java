import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.TimeWindows;

/**
 * A confusion matrix for each model and five minutes: Confusion STATE_DIR BROKER TOPIC COUNT.
 * Records are keyed by model, so the job is spared a repartition through the broker.
 */
public class Confusion {
  @JsonIgnoreProperties(ignoreUnknown = true)
  public static class Event {
    public String answer;
    public String prediction;
  }

  static final ObjectReader READER = new ObjectMapper().readerFor(Event.class);
  static final String[] CLASSES = {"legit", "fraud"};
  static long seen = 0;

  static int cell(byte[] json) {
    try {
      Event event = READER.readValue(json);
      return (event.answer.equals("fraud") ? 2 : 0) + (event.prediction.equals("fraud") ? 1 : 0);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  static byte[] add(String model, Integer cell, byte[] matrix) {
    ByteBuffer counts = ByteBuffer.wrap(matrix.clone());
    return counts.putLong(8 * cell, counts.getLong(8 * cell) + 1).array();
  }

  public static void main(String[] arguments) throws InterruptedException {
    long count = Long.parseLong(arguments[3]);
    CountDownLatch done = new CountDownLatch(1);
    Map<Object, byte[]> windows = new ConcurrentHashMap<>();
    StreamsBuilder builder = new StreamsBuilder();
    builder
        .stream(arguments[2], Consumed.with(Serdes.String(), Serdes.ByteArray()))
        .filter(
            (model, json) -> {
              if (++seen % 10_000 == 0 && seen <= count) System.out.println(seen);
              if (seen == count + 100_000) done.countDown();
              return seen <= count;
            })
        .mapValues(Confusion::cell)
        .groupByKey()
        .windowedBy(TimeWindows.ofSizeAndGrace(Duration.ofMinutes(5), Duration.ofMinutes(5)))
        .aggregate(
            () -> new byte[32],
            Confusion::add,
            Materialized.with(Serdes.String(), Serdes.ByteArray()))
        .toStream()
        .foreach(windows::put);

    Properties settings = new Properties();
    settings.put("application.id", UUID.randomUUID().toString());
    settings.put("state.dir", arguments[0]);
    settings.put("bootstrap.servers", arguments[1]);
    settings.put("statestore.cache.max.bytes", 10 << 20);
    settings.put("commit.interval.ms", 1000);
    settings.put("consumer.isolation.level", "read_committed");
    KafkaStreams streams = new KafkaStreams(builder.build(), settings);
    streams.start();
    done.await();
    streams.close();

    StringBuilder cells = new StringBuilder();
    for (int cell = 0; cell < 4; cell++) {
      long sum = 0;
      for (byte[] matrix : windows.values()) sum += ByteBuffer.wrap(matrix).getLong(8 * cell);
      cells.append(",[\"%s\",\"%s\",%d]".formatted(CLASSES[cell / 2], CLASSES[cell % 2], sum));
    }
    System.out.println("[" + cells.substring(1) + "]");
    Thread.sleep(Long.MAX_VALUE);
  }
}
